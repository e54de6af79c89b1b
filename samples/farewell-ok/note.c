#include <stdio.h>

static int down;
void note(const char *s) { fputs(s, down ? stderr : stdout); }
__attribute__((destructor)) static void stop(void) { down = 1; }
