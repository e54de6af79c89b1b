#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static sem_t work, done;

static void *worker(void *unused) {
    for (;;) {
        sem_wait(&work);
        sleep(6);
        sem_post(&done);
    }
}

static void start(void) {
    pthread_t thread;
    sem_init(&work, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, worker, NULL);
}

__attribute__((constructor)) static void setup(void) {
    start();
    pthread_atfork(NULL, NULL, start);
}

int pool_run(void) {
    sem_post(&work);
    return sem_wait(&done) == 0;
}
