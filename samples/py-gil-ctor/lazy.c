#include <dlfcn.h>

int lazy_load(void) { return dlopen("./libbind.so", RTLD_NOW) != 0; }
