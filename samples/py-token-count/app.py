import ctypes

print(ctypes.CDLL("./libfront.so").count(b"a b"))
