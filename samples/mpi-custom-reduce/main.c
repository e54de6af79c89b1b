#include <stddef.h>
#include <dlfcn.h>
#include <mpi.h>

int main(void) {
    MPI_Op op;
    int mine = 1, all;
    MPI_Init(NULL, NULL);
    void *plugin = dlopen("./libmaxop.so", RTLD_NOW);
    MPI_Op_create(dlsym(plugin, "keep_max"), 1, &op);
    dlclose(plugin);
    MPI_Allreduce(&mine, &all, 1, MPI_INT, op, MPI_COMM_WORLD);
    return MPI_Finalize();
}
