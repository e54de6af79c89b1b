#include <pthread.h>

static pthread_t worker;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static void *serve(void *p) { pthread_mutex_lock(&lock); for (;;) pthread_cond_wait(&wake, &lock); }
void blas_shutdown(void) { pthread_join(worker, 0); worker = 0; }
__attribute__((constructor)) static void start(void) {
    pthread_create(&worker, 0, serve, 0);
    pthread_atfork(blas_shutdown, 0, 0);
}
