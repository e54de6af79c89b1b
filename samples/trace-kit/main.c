#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    if (!dlopen("./libspans.so", RTLD_NOW) || !dlopen("./libcounters.so", RTLD_NOW)) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
}
