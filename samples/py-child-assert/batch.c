#include <assert.h>
#include <pthread.h>
#include <unistd.h>

static void *idle(void *p) { pause(); return 0; }
void batch_start(void) { pthread_t t; pthread_create(&t, 0, idle, 0); }
int batch_make(int size) { assert(size > 0); return size; }
