// Opens a library, closes it, and then uses it as its first argument says.
// With "reuse" it first overwrites what the loader freed; with "orphan" it first kills its tracer.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noinline)) void close_plugin(void *handle) { dlclose(handle); }

int main(int count, char **arguments) {
    const char *use = arguments[1], *twist = count > 2 ? arguments[2] : "";
    void *handle = dlopen("./libplug.so", RTLD_NOW);
    void (*function)(void) = dlsym(handle, "plug_run");
    const char *text = dlsym(handle, "plug_text");
    if (!strcmp(twist, "orphan")) {
        usleep(400000);
        kill(getppid(), SIGKILL);
        usleep(100000);
    }
    if (!strcmp(use, "exit")) atexit(function);
    close_plugin(handle);
    if (!strcmp(twist, "reuse"))
        for (int size = 2048; size > 0; size -= 16) memset(malloc(size), 'x', size);
    if (!strcmp(use, "call")) function();
    if (!strcmp(use, "read")) return *text;
    if (!strcmp(use, "lookup")) return !dlsym(handle, "plug_run");
    return 0;
}
