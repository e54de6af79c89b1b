#include <dlfcn.h>
#include <mpi.h>

int main(void) {
    MPI_Init(0, 0);
    void *tally = dlopen("./libtally.so", RTLD_NOW);
    ((void (*)(void))dlsym(tally, "tally_start"))();
    dlclose(tally);
    return MPI_Finalize();
}
