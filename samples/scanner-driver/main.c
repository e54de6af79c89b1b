#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    if (dlopen("./libscan.so", RTLD_NOW))
        return 0;
    puts("no scanner found");
    return 2;
}
