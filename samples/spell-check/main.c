#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    if (!dlopen("libgrammar.so.2", RTLD_NOW))
        fprintf(stderr, "note: no grammar checks (%s)\n", dlerror());
    puts("line 3: teh");
    return 1;
}
