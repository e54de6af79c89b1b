// Makes one call for many bytes, while children that have nothing to do with it end. Prints what it returned.
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char bytes[1 << 20], got[1 << 20];

static void end_a_child_of_the_parent(int *signals) {
    usleep(100000);
    write(signals[1], "", 1);
    usleep(100000);
}

int main(int count, char **arguments) {
    int ends[2], signals[2], is_pipe = !strcmp(arguments[1], "pipe");
    int kind = strcmp(arguments[1], "messages") ? SOCK_STREAM : SOCK_SEQPACKET;
    for (int index = 0; index < sizeof bytes; index++) bytes[index] = index % 251;
    if (pipe(signals) || (is_pipe ? pipe(ends) : socketpair(AF_UNIX, kind, 0, ends))) return 2;
    for (int child = 0; child < 2; child++)
        if (!fork()) _exit(close(ends[1]) || close(signals[1]) || read(signals[0], got, 1) != 1);
    if (!fork()) {
        int total = 0, some;
        if (is_pipe) close(ends[1]);
        for (int round = 0; round < 3; round++) {
            total += is_pipe ? read(ends[0], got + total, 60000) : write(ends[1], bytes + total, 100);
            end_a_child_of_the_parent(signals);
        }
        while (is_pipe && (some = read(ends[0], got + total, sizeof got - total)) > 0) total += some;
        if (is_pipe) printf("read %d, %s\n", total, memcmp(got, bytes, total) ? "wrong" : "right");
        return 0;
    }
    long moved = is_pipe ? write(ends[1], bytes, sizeof bytes) : recv(ends[0], got, 300, MSG_WAITALL);
    close(ends[1]);
    while (wait(NULL) > 0) {}
    printf("moved %ld, %s\n", moved, !is_pipe && memcmp(got, bytes, moved) ? "wrong" : "right");
}
