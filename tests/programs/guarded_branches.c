// Does what BTI or pointer authentication forbids, or uses an extension of aarch64, as its argument says.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static long counter;

void miss_landing_pad(void) { ((void (*)(void))((char *)dlsym(RTLD_DEFAULT, "dlerror") + 4))(); }

void forge_return_address(void) {
    ((long *)__builtin_frame_address(0))[1] ^= 1L << 50; // a bit of the signature
    srand(1);
}

void add_atomically(void) { __asm__(".arch_extension lse; ldadd x0, x0, [%0]" : : "r"(&counter) : "x0", "memory"); }

void count_lanes(void) { __asm__(".arch_extension sve; cntb x0" : : : "x0"); }

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "bti")) miss_landing_pad();
    if (!strcmp(arguments[1], "pac")) forge_return_address();
    if (!strcmp(arguments[1], "lse")) add_atomically();
    if (!strcmp(arguments[1], "sve")) count_lanes();
}
