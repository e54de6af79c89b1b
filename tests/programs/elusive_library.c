/* Built twice, with two values of NAME that are as long as each other, so that only the names differ. */
#include <unistd.h>

#define JOIN(name, part) name##_##part
#define NAMED(name, part) JOIN(name, part)

__attribute__((constructor)) static void NAMED(NAME, start)(void) {}

static int NAMED(NAME, work)(int waits) {
    char byte;
    return waits ? write(1, "waiting\n", 8) + read(0, &byte, 1) : *(volatile int *)0;
}

int enter(int waits) { return NAMED(NAME, work)(waits) + 1; }
