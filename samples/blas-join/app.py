import ctypes, os
ctypes.CDLL("./libblaspool.so")
os.fork()
