import ctypes
try:
    ctypes.CDLL("./libfast.so")
except OSError:
    raise RuntimeError("the fast backend is not installed") from None
