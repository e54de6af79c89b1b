/* Even ranks write through NULL+0x18, and odd ranks divide by zero. An argument stands in for the rank. */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>

struct cell { long left, right, up, value; };

static void store(struct cell *cell) { cell->value = 1; }
static int share(int total, int parts) { return total / parts; }
static int balance(int parts) { return share(100, parts); }

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* Every rank is to finish its report, though the launcher ends the job at the first. */
    signal(SIGTERM, SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if ((argc > 1 ? atoi(argv[1]) : rank) % 2) return balance(0);
    store(NULL);
}
