// Loads one library in a constructor and another once it has started, and then prints who traces it.
#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

__attribute__((constructor)) static void prepare(void) {
    jmp_buf place;
    if (!setjmp(place)) dlopen("libm.so.6", RTLD_NOW);
}

static void work(void) {
    char line[256];
    dlopen("libresolv.so.2", RTLD_NOW);
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (strstr(line, "TracerPid")) dprintf(1, "%s", line);
}

int main(void) {
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
    work();
    return MPI_Finalize();
#else
    work();
    return 3;
#endif
}
