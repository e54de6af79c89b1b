#include <sys/mman.h>

static char *buffer;
void buffer_register(void) {
    buffer = mmap(0, 1 << 22, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(buffer, 1 << 22, MADV_DONTFORK);
}
int buffer_first(void) { return buffer[1 << 21]; }
