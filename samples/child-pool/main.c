#include <sys/wait.h>
#include <unistd.h>

int pool_run(void);

int main(void) {
    if (fork() == 0)
        _exit(!pool_run());
    wait(NULL);
}
