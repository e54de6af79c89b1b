#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void flush_audit(int status, void *unused) {
    printf("status %d\n", status);
}

__attribute__((constructor)) static void start(void) {
    on_exit(flush_audit, NULL);
}
