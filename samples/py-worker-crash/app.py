import ctypes
import multiprocessing
import sys
import threading
import time


def work():
    ctypes.string_at(16)


threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
worker = multiprocessing.Process(target=work)
worker.start()
worker.join()
sys.exit(worker.exitcode != 0)
