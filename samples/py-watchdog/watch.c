#include <signal.h>
#include <unistd.h>

static void on_alarm(int number) {
    write(2, "late\n", 5);
}

void watch_start(void) {
    signal(SIGALRM, on_alarm);
}
