#include <mpi.h>
#include <stdlib.h>

static int on_finalize(MPI_Comm comm, int key, void *value, void *extra) {
    return MPI_Barrier(MPI_COMM_WORLD);
}

int main(void) {
    int key, flag, major, minor;
    MPI_Info info;
    MPI_Init(NULL, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Finalize();
    MPI_Finalized(&flag);
    MPI_Get_version(&major, &minor);
    MPI_Info_create(&info);
    MPI_Info_free(&info);
}
