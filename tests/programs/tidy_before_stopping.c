// Handles Ctrl-Z as an editor does: it puts things in order, and only then stops.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void tidy(int signal) {
    usleep(5000);
    raise(SIGSTOP);
    dprintf(1, "resumed\n");
}

int main(void) {
    signal(SIGTSTP, tidy);
    dprintf(1, "ready\n");
    getchar();
}
