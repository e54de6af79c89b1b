#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

char *arena_copy(const char *text);

int main(void) {
    char *argv[] = {"echo", arena_copy("hello"), NULL};
    int status;
    if (fork() == 0) {
        execv("/bin/echo", argv);
        perror("execv");
        _exit(1);
    }
    wait(&status);
    return WEXITSTATUS(status);
}
