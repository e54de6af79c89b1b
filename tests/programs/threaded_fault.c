// Three threads wait alike and a fourth elsewhere, while the main thread fails as its first argument says.
// The second argument says which handler gets the signal.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

struct cell { long padding[3]; long value; };
struct cell *volatile missing_cell;
void (*volatile missing_function)(void);
static pthread_barrier_t started;

SEPARATE void *idle_worker(void *unused) {
    pthread_barrier_wait(&started);
    for (;;) pause();
    return unused;
}

SEPARATE void *odd_worker(void *unused) {
    pthread_barrier_wait(&started);
    for (;;) sleep(100);
    return unused;
}

SEPARATE void store_cell(struct cell *cell, long amount) { cell->value = amount; }

SEPARATE void raise_again(int signal_number) {
    signal(signal_number, SIG_DFL);
    raise(signal_number);
    getpid();
}

SEPARATE void raise_again_with_info(int signal_number, siginfo_t *info, void *context) {
    raise_again(signal_number);
    getpid();
}

SEPARATE void give_up(int signal_number) { abort(); }

SEPARATE void faulty_timer(int signal_number) {
    store_cell(missing_cell, signal_number);
    getpid();
}

static void install(const char *how) {
    static char other_stack[1 << 17];
    struct sigaction action = {.sa_handler = raise_again};
    if (!strcmp(how, "plain")) action.sa_flags = SA_NODEFER;
    if (!strcmp(how, "info")) action = (struct sigaction){.sa_sigaction = raise_again_with_info, .sa_flags = SA_NODEFER | SA_SIGINFO};
    if (!strcmp(how, "abort")) action.sa_handler = give_up;
    if (!strcmp(how, "blocked-elsewhere")) action.sa_flags = SA_ONSTACK;
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGSEGV, &action, NULL);
}

SEPARATE void run_step(const char *what) {
    if (!strcmp(what, "store")) store_cell(missing_cell, 42);
    if (!strcmp(what, "call")) missing_function();
    if (!strcmp(what, "assert")) assert(missing_cell);
    if (!strcmp(what, "open")) dlopen("./libplugin.so", RTLD_NOW);
    if (!strcmp(what, "close")) dlclose(dlopen("./libplugin.so", RTLD_NOW));
    if (!strcmp(what, "timer")) signal(SIGALRM, faulty_timer), raise(SIGALRM);
    getpid();
}

int main(int count, char **arguments) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 18);
    pthread_barrier_init(&started, NULL, 5);
    for (int i = 0; i < 4; i++) pthread_create(&thread, &small, i ? idle_worker : odd_worker, NULL);
    pthread_barrier_wait(&started);
    usleep(200000);
    if (count > 2) install(arguments[2]);
    run_step(arguments[1]);
    return 0;
}
