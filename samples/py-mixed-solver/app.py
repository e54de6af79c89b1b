import ctypes
from mpi4py import MPI

print(ctypes.CDLL("./libsolver.so").solver_ranks())
