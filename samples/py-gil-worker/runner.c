#include <pthread.h>

void run_and_wait(void *(*task)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, task, NULL);
    pthread_join(thread, NULL);
}
