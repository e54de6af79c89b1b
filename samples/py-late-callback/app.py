import ctypes
ctypes.PyDLL("./libhooks.so").hooks_init()
