#include <sys/wait.h>
#include <unistd.h>

void smooth(void);

int main(void) {
    smooth();
    if (fork() == 0) {
        smooth();
        _exit(0);
    }
    wait(NULL);
}
