#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    usleep(100000);
    if (fork() == 0) exit(0);
    wait(0);
}
