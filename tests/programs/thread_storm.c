// A thousand threads, all alive at once, look up a name of their own ten times.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 1000 };
static pthread_barrier_t everyone;

static void *look_up(void *number) {
    char name[20];
    sprintf(name, "name%ld", (long)number);
    pthread_barrier_wait(&everyone);
    for (int round = 0; round < 10; round++) dlsym(RTLD_DEFAULT, name);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&everyone, NULL, THREADS);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, look_up, (void *)i)) return 1;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
