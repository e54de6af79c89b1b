#include <dlfcn.h>

int main(void) {
    return dlclose(dlopen("./libspam.so", RTLD_NOW));
}
