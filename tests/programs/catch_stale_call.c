// Calls into a library that it has closed, and jumps out of the handler. Then it goes on as its argument says.
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static sigjmp_buf escape;

static void leave(int signal) { siglongjmp(escape, 1); }

int main(int count, char **arguments) {
    void *library = dlopen("libm.so.6", RTLD_NOW);
    double (*cosine)(double) = dlsym(library, "cos");
    dlclose(library);
    signal(SIGSEGV, leave);
    if (!sigsetjmp(escape, 1)) cosine(0);
    if (!strcmp(arguments[1], "abort")) abort();
    if (!strcmp(arguments[1], "crash")) signal(SIGSEGV, SIG_DFL);
    if (!sigsetjmp(escape, 1)) *(volatile int *)0 = 0;
    return !strcmp(arguments[1], "fail");
}
