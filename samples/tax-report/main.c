#include <stddef.h>
#include <dlfcn.h>
#include <stdio.h>

static int first_row(int *rows) {
    return rows[0];
}

int main(void) {
    if (!dlopen("./libcharts.so", RTLD_NOW))
        puts("text output only");
    return first_row(NULL);
}
