// The remaining thread loads a library, and then crashes if there is an argument.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static pthread_t first;

static void *outlive(void *crash) {
    pthread_join(first, NULL);
    void *library = dlopen("libm.so.6", RTLD_NOW);
    if (crash) *(volatile int *)0 = 0;
    exit(library ? 7 : 1);
}

int main(int count, char **words) {
    pthread_t thread;
    first = pthread_self();
    pthread_create(&thread, NULL, outlive, words[1]);
    pthread_exit(NULL);
}
