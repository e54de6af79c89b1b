import ctypes
ctypes.CDLL("./libmypass.so")
