// Starts a thread, then a child by each of fork, vfork and posix_spawn, which exit with 1, 2 and 3.
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void *load(void *name) { return dlopen(name, RTLD_NOW); }

static void reap(void) {
    int status;
    wait(&status);
    dprintf(1, "%d\n", WEXITSTATUS(status));
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, load, "libm.so.6");
    pthread_join(thread, NULL);
    if (fork() == 0) _exit(load("libresolv.so.2") != NULL);
    reap();
    if (vfork() == 0) _exit(execlp("sh", "sh", "-c", "exit 2", NULL));
    reap();
    posix_spawnp(NULL, "sh", NULL, NULL, (char *[]){"sh", "-c", "exit 3", NULL}, NULL);
    reap();
}
