// The first thread and another each take the lock that the other holds.
#include <pthread.h>

pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER, second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static void *take_both(void *is_reversed) {
    pthread_mutex_lock(is_reversed ? &second_lock : &first_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(is_reversed ? &first_lock : &second_lock);
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    pthread_create(&other, NULL, take_both, &other);
    take_both(NULL);
}
