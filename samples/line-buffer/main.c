#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    dlclose(dlopen("./libfastout.so", RTLD_NOW));
    printf("%d arguments\n", argc);
}
