#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_key_t key;

static void release(void *block) {
    puts("released");
    free(block);
}

void scratch_use(void) {
    pthread_key_create(&key, release);
    pthread_setspecific(key, malloc(8));
}
