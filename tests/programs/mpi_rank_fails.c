// Each rank runs a helper and prints its rank and pid. With an argument, rank 1 then crashes, aborts, or is killed as if by the kernel.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int count, char **words) {
    int rank;
    if (system("/bin/true")) return 1;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(1, "%d %d\n", rank, getpid());
    MPI_Barrier(MPI_COMM_WORLD);
    if (count > 1 && rank == 1 && *words[1] == 'a') MPI_Abort(MPI_COMM_WORLD, 7);
    if (count > 1 && rank == 1 && *words[1] == 'k') {
        timer_t timer;
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL}, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
        pause();
    }
    if (count > 1 && rank == 1) *(volatile int *)0 = 0;
    while (count > 1) pause();
    return MPI_Finalize();
}
