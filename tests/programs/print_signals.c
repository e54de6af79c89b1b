// Catches every signal that it can, and prints each with its sigqueue value. Ends with its stdin.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void print(int signal, siginfo_t *info, void *context) {
    dprintf(1, "%d %d\n", signal, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0);
}

int main(void) {
    struct sigaction action = {.sa_sigaction = print, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    for (int signal = 1; signal <= SIGRTMAX; signal++) sigaction(signal, &action, NULL);
    dprintf(1, "%d\n", getpid());
    while (getchar() != EOF) {}
}
