#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t stats = PTHREAD_MUTEX_INITIALIZER;
static void *report(void *p) { pthread_mutex_lock(&stats); usleep(200000); printf("%p\n", p); return 0; }
int main(void) {
    pthread_t t;
    flockfile(stdout);
    pthread_create(&t, 0, report, 0);
    usleep(100000);
    pthread_mutex_lock(&stats);
}
