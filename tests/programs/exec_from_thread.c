// A thread other than the first runs the command in the arguments.
#include <pthread.h>
#include <unistd.h>

static void *run(void *command) { _exit(execvp(*(char **)command, command)); }

int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, NULL, run, words + 1);
    for (;;) pause();
}
