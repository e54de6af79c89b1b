import _ctypes
import ctypes

units = ctypes.CDLL("./libunits.so")
units.unit_name.restype = ctypes.c_void_p
name = units.unit_name()
_ctypes.dlclose(units._handle)
print(ctypes.string_at(name))
