import ctypes, os, sys
verbs = ctypes.CDLL("./libverbsish.so")
verbs.buffer_register()
if os.fork() == 0:
    os._exit(verbs.buffer_first())
sys.exit(os.wait()[1] != 0)
