#include <dlfcn.h>

int main() { dlclose(dlopen("./libextra.so", RTLD_NOW)); }
