#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *p) { pause(); return 0; }
int main(void) {
    pthread_t t; pthread_create(&t, 0, idle, 0);
    char *a = malloc(4000), *b = malloc(4000); free(a);
    free(a);
}
