/* overwriting_host COMMAND THEN: uses ./libelusive.so, runs the command, and crashes in the library.
   THEN is "reload", or "stale" to call the unloaded library, or "kept" to leave it loaded throughout. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    void *library = dlopen("./libelusive.so", RTLD_NOW);
    if (count != 3 || !library) return 2;
    int (*enter)(int) = dlsym(library, "enter");
    if (strcmp(arguments[2], "kept")) dlclose(library);
    if (system(arguments[1])) return 3;
    if (!strcmp(arguments[2], "reload")) enter = dlsym(dlopen("./libelusive.so", RTLD_NOW), "enter");
    return enter(0) + 4;
}
