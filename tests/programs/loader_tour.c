/* Makes each kind of loader call, and prints what it got so that a trace can be compared with it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *open_plugin(void) { return dlopen("./libplugin.so", RTLD_NOW | RTLD_GLOBAL); }

#ifdef __aarch64__
#define FIRST_VERSION "GLIBC_2.17"
#else
#define FIRST_VERSION "GLIBC_2.2.5"
#endif

static void say_goodbye(void) {
    usleep(20000);
    puts("goodbye");
}

int main(void) {
    atexit(say_goodbye);
    void *plugin = open_plugin();
    errno = EDOM;
    int (*answer)(void) = dlsym(plugin, "answer");
    printf("errno: %d\n", errno);
    printf("answer: %d\n", answer());
    fprintf(stderr, "plugin: %p\nanswer: %p\n", plugin, (void *)answer);
#ifdef __GLIBC__
    fprintf(stderr, "puts: %p\n", dlvsym(plugin, "puts", FIRST_VERSION));
#endif
    if (!dlsym(plugin, "no_such_symbol")) printf("missing symbol: %s\n", dlerror());
    if (!dlopen("libabsent.so", RTLD_LAZY)) printf("missing library: %s\n", dlerror());
    printf("dlclose: %d\n", dlclose(plugin));
#ifdef __GLIBC__
    fprintf(stderr, "isolated: %p\n", dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW));
#endif
    return 7;
}
