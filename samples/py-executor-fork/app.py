import concurrent.futures, os, time
pool = concurrent.futures.ThreadPoolExecutor(1)
pool.submit(int).result()
time.sleep(0.1)
pid = os.fork()
if pid == 0:
    pool.submit(int).result()
    os._exit(0)
os.wait()
