#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int status;
    pid_t helper = fork();
    if (helper == 0)
        pause();
    if (fork() == 0) {
        __asm__("vprotd $7, %xmm0, %xmm0");
        _exit(0);
    }
    wait(&status);
    puts(status ? "generic kernels" : "XOP kernels");
    kill(helper, SIGKILL);
    wait(NULL);
}
