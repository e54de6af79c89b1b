import ctypes

try:
    backend = ctypes.CDLL("./libgpu.so")
except OSError:
    backend = ctypes.CDLL("./libcpu.so")
print(backend.sum(1, int("two")))
