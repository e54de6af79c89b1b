#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void plugin_exit_handler(void) { puts("plugin exit handler"); }

__attribute__((constructor(101))) static void slow_constructor(void) { usleep(20000); }
__attribute__((constructor(102))) static void second_constructor(void) { atexit(plugin_exit_handler); }
__attribute__((destructor)) static void slow_destructor(void) { usleep(20000); }

int answer(void) { return 42; }
