#include <dlfcn.h>

int dso_find(const char *name, void **out) {
    *out = dlsym(dlopen("./libgpu.so", RTLD_NOW), name);
    return *out != 0;
}
