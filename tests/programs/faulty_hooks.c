// A library that faults in the hook that FAIL_IN names.
#include <stdlib.h>
#include <string.h>

int *volatile missing_table;

__attribute__((noinline)) static void fail_if(const char *hook) {
    if (!strcmp(getenv("FAIL_IN"), hook)) missing_table[2] = 1;
}

static void drop_table(void) { fail_if("exit handler"); }

__attribute__((constructor)) static void make_table(void) {
    atexit(drop_table);
    fail_if("constructor");
}

__attribute__((destructor)) static void check_table(void) { fail_if("destructor"); }
