#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;
static void rpc_prepare(void) { pthread_mutex_lock(&state); }
static void rpc_resume(void) { pthread_mutex_unlock(&state); }
void rpc_restart(void) {
    pthread_atfork(rpc_prepare, rpc_resume, rpc_resume);
    pthread_mutex_lock(&state);
    if (fork() == 0) _exit(0);
    pthread_mutex_unlock(&state);
}
