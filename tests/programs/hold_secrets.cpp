// Puts $JOB_TOKEN wherever a program may have it, and then ends as its first argument says.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <stdexcept>
#include <string>
#include <unistd.h>

struct Login {
    char token[48];
};

static void use(const char *end, const char *on_heap, Login by_value) {
    dlsym(dlopen("libm.so.6", RTLD_NOW), "cos");
    dlopen("libabsent.so", RTLD_NOW);
    fprintf(stderr, "logging in with %s\n", on_heap);
    if (!strcmp(end, "fault")) *(volatile char *)0 = by_value.token[0];
    if (!strcmp(end, "lookup")) dlsym((void *)8, "cos");
    if (!strcmp(end, "throw")) throw std::runtime_error(std::string("the server refused ") + on_heap);
    if (!strcmp(end, "abort")) {
        fprintf(stderr, "fatal: %s has expired\n", on_heap);
        abort();
    }
    if (!strcmp(end, "wait")) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
}

int main(int, char **argv) {
    Login on_stack;
    char *on_heap = strdup(strcpy(on_stack.token, getenv("JOB_TOKEN")));
    setenv("COPY", on_heap, 1);
    putenv(strdup((std::string("OTHER_COPY=") + on_heap).c_str()));
    unsetenv("JOB_TOKEN");
    execl("./absent", "absent", on_heap, (char *)nullptr);
    if (system("/bin/true $COPY")) return 2;
    use(argv[1], on_heap, on_stack);
    return 1;
}
