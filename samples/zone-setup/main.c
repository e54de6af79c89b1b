#include <dlfcn.h>
#include <stdlib.h>

int main(void) {
    dlclose(dlopen("./libzone.so", RTLD_NOW));
    return getenv("REPORT_STYLE") != NULL;
}
