#include <signal.h>
#include <stdlib.h>

static void (*previous)(int);

static void on_signal(int number) {}

__attribute__((constructor)) static void start(void) {
    previous = signal(SIGUSR1, on_signal);
    putenv("GAME=1");
}

__attribute__((destructor)) static void stop(void) {
    signal(SIGUSR1, previous);
    unsetenv("GAME");
}

int step(int frame) {
    return frame + 1;
}
