// Traces a child that loads a library, and prints every signal that the child stops for.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int status, child = fork();
    if (child == 0) {
        if (syscall(SYS_ptrace, PTRACE_TRACEME, 0, 0, 0)) _exit(99);
        raise(SIGUSR1);
        _exit(dlopen("libm.so.6", RTLD_NOW) ? 3 : 4);
    }
    for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); ptrace(PTRACE_CONT, child, 0, 0))
        printf("stopped for %d\n", WSTOPSIG(status));
    return WEXITSTATUS(status);
}
