#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    int finished;
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    MPI_Finalized(&finished);
    fputs("did not converge\n", stderr);
    exit(finished);
}
