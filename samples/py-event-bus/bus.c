#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void bus_count(void) {
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

void bus_publish(void (*listener)(void)) {
    pthread_mutex_lock(&lock);
    listener();
    pthread_mutex_unlock(&lock);
}
