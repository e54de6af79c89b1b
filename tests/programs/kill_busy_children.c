// Kills children at all stages of an exec, a dlopen or the making of a thread.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void *load(void *unused) {
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    return NULL;
}

int main(int count, char **words) {
    for (pthread_t thread; count > 1; pthread_join(thread, NULL)) pthread_create(&thread, NULL, load, NULL);
    for (int round = 0, status; round < 200; round++) {
        pid_t child = fork();
        if (child == 0) _exit(execl(words[0], words[0], "busy", NULL));
        usleep(round * 25);
        if (child < 0 || kill(child, SIGKILL) || wait(&status) != child || status != SIGKILL) return 1;
    }
}
