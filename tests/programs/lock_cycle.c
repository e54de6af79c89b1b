// Two threads each take the lock that the other holds. It says "stuck" once they have had time to.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

pthread_mutex_t accounts_lock = PTHREAD_MUTEX_INITIALIZER, journal_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void take(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(second);
}

void *post_entry(void *unused) { take(&accounts_lock, &journal_lock); return unused; }
void *flush_journal(void *unused) { take(&journal_lock, &accounts_lock); return unused; }

int main(void) {
    pthread_t poster, flusher;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 18);
    pthread_barrier_init(&both_hold_one, NULL, 3);
    pthread_create(&poster, &small, post_entry, NULL);
    pthread_create(&flusher, &small, flush_journal, NULL);
    pthread_barrier_wait(&both_hold_one);
    usleep(300000);
    puts("stuck");
    fflush(stdout);
    return pthread_join(poster, NULL);
}
