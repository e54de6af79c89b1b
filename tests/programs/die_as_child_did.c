// A wrapper that runs a command, and passes on the signal that ended it.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words) {
    int status;
    if (fork() == 0) _exit(execvp(words[1], words + 1));
    wait(&status);
    return WIFSIGNALED(status) ? raise(WTERMSIG(status)) : WEXITSTATUS(status);
}
