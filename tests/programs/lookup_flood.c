/* Four threads fill the ring many times over: two with lookups that fold, two with ones that cannot. */
#include <dlfcn.h>
#include <pthread.h>

static const char *names[][2] = {{"puts", "puts"}, {"absent", "absent"}, {"atoi", "atol"}, {"getc", "putc"}};

static void *look_up(void *pair) {
    void *program = dlopen(0, RTLD_NOW);
    for (int i = 0; i < LOOKUPS; i++) dlsym(program, ((const char **)pair)[i % 2]);
    return 0;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, look_up, names[i]);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
