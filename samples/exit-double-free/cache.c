#include <stdlib.h>

static void *buffer;
void cache_reset(void) { buffer = malloc(32); free(buffer); }
__attribute__((destructor)) static void cache_stop(void) { free(buffer); }
