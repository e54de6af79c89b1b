#include <stdio.h>
#include <stdlib.h>
#include <string>

long *best_time;

static void print_summary() {
    printf("best %ld\n", *best_time);
}

static int registered = atexit(print_summary);
static std::string title = "timings of the most recent run";
