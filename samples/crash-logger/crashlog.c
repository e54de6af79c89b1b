#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void on_abort(int sig) { free(malloc(8000)); _exit(9); }
__attribute__((constructor)) static void start(void) { signal(SIGABRT, on_abort); }
