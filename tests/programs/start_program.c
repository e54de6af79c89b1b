// start_program HOW PROGRAM: runs it in one of the less usual ways.
#define _GNU_SOURCE
#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char *how = arguments[1], **command = arguments + 2;
    if (!strcmp(how, "fexecve")) fexecve(open(*command, O_PATH | O_CLOEXEC), command, environ);
    if (!strcmp(how, "execveat")) execveat(open(".", O_PATH), *command, command, environ, 0);
    if (!strcmp(how, "syscall")) syscall(SYS_execve, *command, command, environ);
    if (!strcmp(how, "not-dumpable") && !prctl(PR_SET_DUMPABLE, 0) && !fork()) execv(*command, command);
    return wait(NULL) < 0;
}
