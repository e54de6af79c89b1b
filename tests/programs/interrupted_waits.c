// Waits in epoll_wait while a child sends signals, and says how each wait ended.
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

// The ignored signal arrives just as the handler returns.
static void send_ignored_signal(int unused) { raise(SIGWINCH); }

static void wait_through(int number) {
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    if (pipe(ends) || epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event)) return;
    if (!fork()) {
        char path[32], state = 'R';
        sprintf(path, "/proc/%d/stat", getppid());
        while (state != 'S') {
            FILE *stat = fopen(path, "r");
            if (fscanf(stat, "%*d %*s %c", &state) != 1 || fclose(stat)) _exit(1);
        }
        kill(getppid(), number);
        usleep(300000);
        _exit(write(ends[1], "", 1) != 1);
    }
    int ready = epoll_wait(poller, &event, 1, -1);
    printf(ready == 1 ? "input\n" : "%m\n");
    close(poller);
}

int main(void) {
    struct sigaction action = {.sa_handler = send_ignored_signal};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    wait_through(SIGWINCH);
    wait_through(SIGUSR1);
}
