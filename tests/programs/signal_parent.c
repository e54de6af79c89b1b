// Tells its parent that it is ready, as an X server does, and then waits for the end of its input.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    kill(getppid(), SIGUSR1);
    while (getchar() != EOF) {}
}
