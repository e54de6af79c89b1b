import os, threading, time
threading.Thread(target=time.sleep, args=(0.5,)).start()
if os.fork() == 0:
    done = threading.Event()
    threading.Timer(1, done.set).start()
    done.wait()
    os._exit(0)
os.wait()
