import ctypes
ctypes.CDLL("./libomp.so.5").omp_get_max_threads()
ctypes.CDLL("./libiomp5.so").omp_get_max_threads()
