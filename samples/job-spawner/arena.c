#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *arena;

static void drop_in_child(void) {
    munmap(arena, 4096);
}

char *arena_copy(const char *text) {
    arena = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_atfork(NULL, NULL, drop_in_child);
    return strcpy(arena, text);
}
