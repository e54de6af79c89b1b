// Starts threads and processes and signals itself, until a file named "go" exists. Fails if a signal is lost.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void count(int number) { received += number == SIGUSR1; }

static void *signal_often(void *unused) {
    for (int round = 0; round < 100; round++) raise(SIGUSR1);
    return unused;
}

int main(void) {
    signal(SIGUSR1, count);
    dprintf(1, "started\n");
    while (access("go", F_OK)) {
        pthread_t thread;
        int status;
        received = 0;
        if (pthread_create(&thread, NULL, signal_often, NULL) || pthread_join(thread, NULL)) return 1;
        if (fork() == 0) _exit(0);
        if (wait(&status) < 0 || status || received != 100) return 2;
    }
}
