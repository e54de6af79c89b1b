// Waits in a call that the kernel never restarts, and says how the wait ended.
#include <signal.h>
#include <stdio.h>

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    fputs("waiting\n", stderr);
    printf(sigtimedwait(&awaited, NULL, &(struct timespec){60}) == SIGUSR1 ? "signal\n" : "%m\n");
}
