import ctypes

task = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: None)
ctypes.PyDLL("./librunner.so").run_and_wait(task)
