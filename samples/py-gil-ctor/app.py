import ctypes, threading, time
lazy = ctypes.CDLL("./liblazy.so")
loader = threading.Thread(target=lazy.lazy_load)
loader.start()
time.sleep(0.2)
ctypes.CDLL("libm.so.6")
