#include <dlfcn.h>

int main(void) {
    return dlclose(dlopen("./libaudit_sink.so", RTLD_NOW));
}
