#include <pthread.h>
#include <semaphore.h>

static sem_t work, done;

static void *worker(void *unused) {
    for (;;) {
        sem_wait(&work);
        sem_post(&done);
    }
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    sem_init(&work, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, worker, NULL);
}

int pool_run(void) {
    sem_post(&work);
    return sem_wait(&done) == 0;
}
