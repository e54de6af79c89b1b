/* Faults in printf, in a signal handler, below qsort, in a thread. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const char *volatile nowhere = (const char *)16;
static volatile int calls;

__attribute__((noinline)) static void describe(void) { calls += printf("%d %s\n", 1, nowhere); }

static void on_signal(int number) {
    describe();
    calls += number;
}

static int compare(const void *one, const void *other) { return raise(SIGUSR1) + (one < other); }

__attribute__((noinline)) static void sort(void) {
    int numbers[] = {3, 1, 2};
    qsort(numbers, 3, sizeof *numbers, compare);
}

static void *work(void *unused) {
    sort();
    return unused;
}

int main(void) {
    pthread_t thread;
    signal(SIGUSR1, on_signal);
    pthread_create(&thread, NULL, work, NULL);
    return pthread_join(thread, NULL);
}
