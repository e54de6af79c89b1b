import ctypes

bus = ctypes.CDLL("./libbus.so")
listener = ctypes.CFUNCTYPE(None)(lambda: bus.bus_count())
bus.bus_publish(listener)
