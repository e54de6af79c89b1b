#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>

static pthread_t thread;
static sem_t stopping;

static void *learner(void *unused) {
    sem_wait(&stopping);
    return dlsym(RTLD_DEFAULT, "save_statistics");
}

__attribute__((constructor)) static void start(void) {
    sem_init(&stopping, 0, 0);
    pthread_create(&thread, NULL, learner, NULL);
}

__attribute__((destructor)) static void stop(void) {
    sem_post(&stopping);
    pthread_join(thread, NULL);
}
