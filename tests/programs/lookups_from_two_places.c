// Two callers with frames of one size take turns, so that only a return address tells their stacks apart.
#include <dlfcn.h>

static void *volatile found;

__attribute__((noipa)) static void look_up(const char *name) { found = dlsym(RTLD_DEFAULT, name); }
__attribute__((noipa)) static void wants_puts(void) { look_up("puts"), found = 0; }
__attribute__((noipa)) static void wants_atoi(void) { look_up("atoi"), found = 0; }

int main(void) {
    for (int turn = 0; turn < 90; turn++) (turn % 3 ? wants_puts : wants_atoi)();
}
