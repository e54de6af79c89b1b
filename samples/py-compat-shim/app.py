import ctypes, sys
sys.exit(ctypes.CDLL("./libcompat.so").name_too_long(b"a long name"))
