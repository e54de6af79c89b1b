#include <mpi.h>
#include <stdio.h>

// Two ranks pass a byte back and forth, and write the nanoseconds of one trip to the file `latency`.
int main(void) {
    enum { TRIPS = 500000 };
    int rank;
    char byte = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int trip = 0; trip < TRIPS; trip++) {
        if (trip % 2 == rank) MPI_Send(&byte, 1, MPI_CHAR, !rank, 0, MPI_COMM_WORLD);
        else MPI_Recv(&byte, 1, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 0) fprintf(fopen("latency", "w"), "%f", (MPI_Wtime() - start) / TRIPS * 1e9);
    return MPI_Finalize();
}
