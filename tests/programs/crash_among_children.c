// Runs six thousand children one after another, of which one crashes.
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int has_failed = 0;
    for (int child = 0, status; child < 6000; child++) {
        if (fork() == 0) _exit(child == 1500 ? *(volatile int *)8 : 0);
        has_failed |= wait(&status) < 0 || status;
    }
    return has_failed;
}
