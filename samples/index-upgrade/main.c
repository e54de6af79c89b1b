#include <pthread.h>
#include <unistd.h>

static pthread_rwlock_t entries = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t stats = PTHREAD_MUTEX_INITIALIZER;

static void *rebuild(void *unused) {
    pthread_rwlock_wrlock(&entries);
    usleep(300000);
    pthread_mutex_lock(&stats);
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_mutex_lock(&stats);
    pthread_create(&thread, NULL, rebuild, NULL);
    usleep(200000);
    pthread_rwlock_rdlock(&entries);
}
