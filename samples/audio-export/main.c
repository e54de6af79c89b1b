#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    void *codec = dlopen("./libenc.so", RTLD_NOW);
    int (*encode)(int) = dlsym(codec, "encode_v2");
    void (*tune)(void) = dlsym(codec, "encode_tune");
    if (tune)
        tune();
    printf("%d\n", encode(4));
}
