import ctypes
import threading

tree = ctypes.CDLL("./libtree.so")
threading.Thread(target=lambda: tree.tree_depth(2)).start()
