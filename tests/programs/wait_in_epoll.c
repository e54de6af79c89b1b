// Waits for input in a call that the kernel never restarts, and says how the wait ended.
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

int main(void) {
    signal(SIGUSR1, SIG_IGN);
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
    dprintf(1, "%d\n", getpid());
    puts(epoll_wait(poller, &event, 1, -1) == 1 ? "input" : "interrupted");
}
