// Forks while another thread holds a lock. The child prints its pid and waits for that lock.
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;

static void *hold(void *unused) {
    pthread_mutex_lock(&cache_lock);
    pthread_barrier_wait(&is_held);
    pause();
    return unused;
}

int main(void) {
    pthread_t holder;
    pthread_barrier_init(&is_held, NULL, 2);
    pthread_create(&holder, NULL, hold, NULL);
    pthread_barrier_wait(&is_held);
    if (fork() == 0) {
        dprintf(1, "%d\n", getpid());
        pthread_mutex_lock(&cache_lock);
    }
    wait(NULL);
}
