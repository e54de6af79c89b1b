// send_signal PID SIGNAL VALUE: by sigqueue, or by kill if the value is zero.
#include <signal.h>
#include <stdlib.h>

int main(int count, char **words) {
    int pid = atoi(words[1]), signal = atoi(words[2]), value = atoi(words[3]);
    return value ? sigqueue(pid, signal, (union sigval){.sival_int = value}) : kill(pid, signal);
}
