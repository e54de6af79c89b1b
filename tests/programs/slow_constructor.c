/* Sleeps for 50 ms in a constructor, in rank 1 for longer, and prints how many nanoseconds that took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long took;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

__attribute__((constructor)) static void warm_tables(void) {
    long long start = now();
    const char *rank = getenv("PMI_RANK");
    nanosleep(&(struct timespec){.tv_sec = rank && *rank == '1', .tv_nsec = 50000000}, NULL);
    took = now() - start;
}

__attribute__((destructor)) static void tell(void) { printf("%lld\n", took); }
