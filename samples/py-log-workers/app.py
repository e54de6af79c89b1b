import multiprocessing, threading, time
lock, held = threading.Lock(), threading.Event()

def flush():
    with lock:
        held.set()
        time.sleep(0.5)

def record():
    """Runs in the child."""
    with lock:
        pass

threading.Thread(target=flush).start()
held.wait()
worker = multiprocessing.get_context("fork").Process(target=record)
worker.start()
worker.join()
