#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take(void) {
    pthread_mutex_lock(&lock);
}

static void give(void) {
    pthread_mutex_unlock(&lock);
}

static void *tick(void *unused) {
    take();
    give();
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_atfork(take, give, give);
    if (fork() == 0) {
        pthread_create(&thread, NULL, tick, NULL);
        pthread_join(thread, NULL);
        setenv("STAGE", "2", 1);
        execlp("true", "true", NULL);
    }
    wait(NULL);
}
