// loader_loops dlsym CALLS NAMES, or loader_loops dlopen CYCLES
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words) {
    static const char *names[] = {"cos", "sin", "tan", "exp", "log", "pow", "sqrt"};
    int times = atoi(words[2]);
    if (strcmp(words[1], "dlopen") == 0) {
        while (times--) dlclose(dlopen("libz.so.1", RTLD_NOW));
        return 0;
    }
    void *library = dlopen("libm.so.6", RTLD_NOW);
    int used = atoi(words[3]);
    while (times--)
        if (!dlsym(library, names[times % used])) return 1;
}
