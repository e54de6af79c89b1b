import ctypes, os, sys
batch = ctypes.CDLL("./libbatch.so")
batch.batch_start()
if os.fork() == 0:
    batch.batch_make(-1)
sys.exit(os.wait()[1] != 0)
