// Causes as many kinds of event as one small program can.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void nothing(void) {}
static void forget(void *value) { (void)value; }
static void ignore(int signal) { (void)signal; }
static void *work(void *argument) { return argument; }
int twice(int number) { return 2 * number; }

int main(void) {
    void *math = dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW);
    for (int round = 0; round < 5; round++) dlsym(math, "cos");
    dlvsym(math, "sin", "ABSENT_1");
    dlclose(math);

    pthread_key_t key;
    pthread_t thread;
    pthread_key_create(&key, forget);
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    pthread_key_delete(key);

    atexit(nothing);
    pthread_atfork(nothing, nothing, nothing);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGUSR1, ignore);
    raise(SIGUSR1);
    setenv("MODE", "quick", 1);
    putenv("LEVEL=1");
    execl("./absent", "absent", NULL);
    if (fork() == 0) assert(twice(2) == 5);
    wait(NULL);
    return 0;
}
