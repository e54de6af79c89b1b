// Keeps a tracer busy with execs, loads, threads, signals and faults, and prints how many of each went right.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf escape;
static volatile int signals, strays;

static void on_signal(int signal) { signal == SIGSEGV ? siglongjmp(escape, 1) : signal == SIGUSR1 ? signals++ : strays++; }

// A ring that is mapped but has no size means that the tracer died during this program's start-up code.
static void note_empty_ring(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int ends[2];
    void *start;
    pipe(ends);
    for (char line[400]; fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:ldtrace") && sscanf(line, "%p", &start) && write(ends[1], start, 1) < 0)
            creat("died-in-bootstrap", 0600);
}

static int child(void) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    int is_as_usual = dup(0) == 3 && !sigismember(&mask, SIGTERM);
    note_empty_ring();
    return is_as_usual ? 7 : 1;
}

static void *spawn(void *program) {
    long count = 0;
    for (int round = 0, pid, status; round < 10; round++)
        if (!posix_spawn(&pid, program, NULL, NULL, (char *[]){program, "child", NULL}, NULL))
            count += waitpid(pid, &status, 0) == pid && status == 7 << 8;
    return (void *)count;
}

int main(int argc, char **argv) {
    if (argc > 1) return child();
    close(creat("started", 0600));
    signal(SIGUSR1, on_signal), signal(SIGSEGV, on_signal), signal(SIGURG, on_signal);
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, spawn, argv[0]);
    volatile int loads = 0, faults = 0;
    for (volatile int round = 0; round < 30; round++) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        loads += ((double (*)(double))dlsym(library, "cos"))(0) == 1 && !dlclose(library);
        for (int i = 0; i < 20; i++) raise(SIGUSR1);
        if (sigsetjmp(escape, 1)) faults++; else if (round % 10 == 0) *(volatile int *)0 = 0;
    }
    void *children[2];
    for (int i = 0; i < 2; i++) pthread_join(threads[i], &children[i]);
    long spawned = (long)children[0] + (long)children[1];
    printf("%ld children, %d loads, %d signals, %d faults, %d strays\n", spawned, loads, signals, faults, strays);
}
