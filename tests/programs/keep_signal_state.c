// Puts the signals that tracers use in the state that its argument names: handled, ignored, blocked or pending.
// Then it loads, runs itself again, loads, and each time prints what became of them.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const int signals[] = {SIGTRAP, SIGURG, SIGWINCH};
static volatile int calls[NSIG];

static void count(int signal) { calls[signal]++; }

static void set_up(int number, const char *state) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    if (strstr(state, "handled")) signal(number, count);
    if (strstr(state, "ignored")) signal(number, SIG_IGN);
    if (strstr(state, "blocked") || strstr(state, "pending")) sigprocmask(SIG_BLOCK, &one, NULL);
    if (*state) strstr(state, "thread") ? raise(number) : strstr(state, "blocked") ? 0 : kill(getpid(), number);
}

int main(int argc, char **argv) {
    for (int i = 0; i < 3; i++) set_up(signals[i], argv[1]);
    // A deep stack fills the ring, so that the recorder has to call for ldtrace.
    volatile char depth[60000] = {0};
    for (int i = 0; i < 50; i++) dlclose(dlopen("libm.so.6", RTLD_NOW + depth[i]));

    printf("calls: %d %d %d\n", calls[SIGTRAP], calls[SIGURG], calls[SIGWINCH]);
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[200]; fgets(line, sizeof line, status);)
        if (strstr(line, "Pnd:") || (!strncmp(line, "Sig", 3) && line[3] != 'Q')) fputs(line, stdout);
    fflush(stdout);
    return *argv[1] ? execl(argv[0], argv[0], "", NULL) : 0;
}
