// Opens a good library, its second argument, without the memory, the descriptors or the flags for it.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "memory")) {
        setrlimit(RLIMIT_AS, &(struct rlimit){300 << 20, 300 << 20});
        for (size_t size = 1 << 20; size; size /= 2)
            while (malloc(size)) {}
    }
    if (!strcmp(arguments[1], "descriptors")) setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
    if (dlopen(arguments[2], strcmp(arguments[1], "flags") ? RTLD_NOW : -1)) return 0;
    fprintf(stderr, "%s\n", dlerror());
    return 1;
}
