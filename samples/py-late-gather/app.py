import atexit
from mpi4py import MPI


def wait_for_others():
    MPI.COMM_WORLD.Barrier()


atexit.register(wait_for_others)
MPI.Finalize()
