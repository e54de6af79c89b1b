/* A library whose constructor waits for a thread that needs the loader's lock, until an alarm stops both. */
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static void *find_helper(void *name) { return dlsym(RTLD_DEFAULT, name); }

__attribute__((constructor)) static void start_pool(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, find_helper, "helper");
    alarm(1);
    pthread_join(thread, NULL);
}
