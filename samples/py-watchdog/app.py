import _ctypes
import ctypes
import signal
import time

watch = ctypes.CDLL("./libwatch.so")
watch.watch_start()
_ctypes.dlclose(watch._handle)
signal.setitimer(signal.ITIMER_REAL, 0.05)
time.sleep(1)
