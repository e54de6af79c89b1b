#include <stddef.h>
#include <assert.h>
#include <dlfcn.h>

int main(void) {
    void *qr = dlopen("./libqr.so", RTLD_NOW);
    assert(qr != NULL);
}
