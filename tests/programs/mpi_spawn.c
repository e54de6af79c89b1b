// Spawns one more rank of itself, which crashes if there is an argument.
#include <mpi.h>

int main(int count, char **words) {
    MPI_Comm others;
    MPI_Init(&count, &words);
    MPI_Comm_get_parent(&others);
    if (others == MPI_COMM_NULL)
        MPI_Comm_spawn(words[0], words + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others, MPI_ERRCODES_IGNORE);
    else if (count > 1)
        __builtin_trap();
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
