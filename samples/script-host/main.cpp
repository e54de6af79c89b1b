#include <dlfcn.h>
#include <stdexcept>

static void load(const char *path) {
    if (!dlopen(path, RTLD_NOW))
        throw std::runtime_error(dlerror());
}

int main() {
    load("./libvm.so");
    load("./libvmjson.so");
}
