#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t tape = PTHREAD_MUTEX_INITIALIZER;

static void *verify(void *unused) {
    pthread_mutex_lock(&tape);
    pthread_mutex_unlock(&tape);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_mutex_lock(&tape);
    pthread_create(&thread, NULL, verify, NULL);
    sleep(6);
    pthread_mutex_unlock(&tape);
    pthread_join(thread, NULL);
}
