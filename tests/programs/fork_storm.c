// Four threads fork 100 children each. Every other child runs a program.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *storm(void *unused) {
    pid_t children[100];
    for (int index = 0; index < 100; index++)
        if ((children[index] = fork()) == 0) _exit(index % 2 ? execl("/bin/true", "true", NULL) : 0);
    for (int index = 0, status; index < 100; index++)
        if (waitpid(children[index], &status, 0) < 0 || status) exit(1);
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, storm, NULL);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}
