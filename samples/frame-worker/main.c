#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

int frame_at(int *frames);

static void *preview(void *frames) {
    usleep(100000);
    frame_at(frames);
    return NULL;
}

static void wait_for_uploads(void) {
    sleep(1);
}

int main(void) {
    pthread_t thread;
    atexit(wait_for_uploads);
    pthread_create(&thread, NULL, preview, NULL);
}
