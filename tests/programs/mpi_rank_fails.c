// Each rank runs a helper and prints its rank and pid. With an argument, rank 1 then crashes or aborts.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    if (system("/bin/true")) return 1;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(1, "%d %d\n", rank, getpid());
    MPI_Barrier(MPI_COMM_WORLD);
    if (count > 1 && rank == 1 && *words[1] == 'a') MPI_Abort(MPI_COMM_WORLD, 7);
    if (count > 1 && rank == 1) *(volatile int *)0 = 0;
    while (count > 1) pause();
    return MPI_Finalize();
}
