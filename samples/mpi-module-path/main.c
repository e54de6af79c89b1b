#include <mpi.h>

int mesh_cells(void);
int main(void) { MPI_Init(0, 0); MPI_Finalize(); return mesh_cells(); }
