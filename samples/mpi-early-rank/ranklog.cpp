#include <mpi.h>

static int find_rank() { int r; MPI_Comm_rank(MPI_COMM_WORLD, &r); return r; }
int log_rank = find_rank();
