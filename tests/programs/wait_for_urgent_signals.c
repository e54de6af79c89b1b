// One thread loads without pause, while another sends the process blocked signals and waits for each.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void *load(void *unused) {
    for (volatile char depth[60000] = {0};;) dlclose(dlopen(NULL, RTLD_NOW + depth[0]));
}

int main(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    sigaddset(&set, SIGWINCH);
    sigprocmask(SIG_BLOCK, &set, NULL);
    pthread_create(&(pthread_t){0}, NULL, load, NULL);
    int arrived = 0;
    for (int round = 0; round < 500; round++) {
        kill(getpid(), SIGURG);
        kill(getpid(), SIGWINCH);
        usleep(300);
        for (int i = 0; i < 2; i++) {
            if (sigtimedwait(&set, NULL, &(struct timespec){10}) < 0) return 1;
            arrived++;
        }
    }
    printf("%d\n", arrived);
}
