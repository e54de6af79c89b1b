#include <stdio.h>

static char out_buffer[65536];
__attribute__((constructor)) static void start(void) { setvbuf(stdout, out_buffer, _IOFBF, sizeof out_buffer); }
