// Calls probed functions on three kinds of small stack, and prints how many bytes of each were used.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, PAINT = 0x5a };

static void work(int signal) {
    struct sigaction action = {.sa_handler = work, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    write(STDERR_FILENO, "", 0);
    if (!signal) dlsym(RTLD_DEFAULT, "puts");
}

static void *work_in_thread(void *unused) { return work(0), NULL; }

static void print_use(const char *stack, size_t size) {
    while (size && *stack == PAINT) stack++, size--;
    dprintf(1, "%zu\n", size);
}

int main(void) {
    size_t size = sysconf(_SC_THREAD_STACK_MIN);
    // The stacks lie in this frame, under a guard page, as some coroutine libraries have them.
    char room[size + 2 * PAGE], *stack = room + (-(size_t)room & (PAGE - 1));
    work(0);
    mprotect(stack + size, PAGE, PROT_NONE);

    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, memset(stack, PAINT, size), size);
    if (pthread_create(&thread, &attributes, work_in_thread, NULL) || pthread_join(thread, NULL)) return 1;
    print_use(stack, size);

    if (sigaltstack(&(stack_t){.ss_sp = memset(stack, PAINT, size), .ss_size = size}, NULL)) return 2;
    raise(SIGUSR1);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    print_use(stack, size);

    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memset(stack, PAINT, size), .ss_size = size};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, (void (*)(void))work, 1, 0);
    swapcontext(&caller, &coroutine);
    print_use(stack, size);
    return mprotect(stack + size, PAGE, PROT_READ | PROT_WRITE);
}
