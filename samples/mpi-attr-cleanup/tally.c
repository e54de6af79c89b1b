#include <mpi.h>

int tally_delete(MPI_Comm comm, int key, void *value, void *extra) { return MPI_SUCCESS; }
void tally_start(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, tally_delete, &key, 0);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, 0);
}
