#include <pthread.h>

static pthread_mutex_t desk = PTHREAD_MUTEX_INITIALIZER;

static void *serve(void *ticket) {
    pthread_mutex_lock(&desk);
    if (!ticket)
        return NULL;
    pthread_mutex_unlock(&desk);
    return ticket;
}

static void close_desk(void) {
    pthread_mutex_lock(&desk);
}

int main(void) {
    pthread_t clerk;
    pthread_create(&clerk, NULL, serve, NULL);
    pthread_join(clerk, NULL);
    close_desk();
}
