import ctypes
import os
import threading
import time

cache = ctypes.CDLL("./libcache.so")
threading.Thread(target=cache.cache_refresh).start()
time.sleep(0.2)
if os.fork() == 0:
    os._exit(cache.cache_get())
os.wait()
