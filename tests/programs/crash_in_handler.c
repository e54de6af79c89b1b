// Faults, and its handler ends the process as the argument says: raise, return, abort or exit.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *way;

static void give_up(int number) {
    signal(number, SIG_DFL);
    if (!strcmp(way, "raise")) raise(number);
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "exit")) _exit(9);
}

static void first_fault(void) { *(volatile int *)0 = 0; }

int main(int count, char **words) {
    way = words[1];
    signal(SIGSEGV, give_up);
    first_fault();
}
