import multiprocessing
import threading
import time

import numpy

threading.Thread(target=time.sleep, args=(30,), daemon=True).start()
with multiprocessing.Pool(3) as pool:
    pool.map(time.sleep, [numpy.float64(5)])
