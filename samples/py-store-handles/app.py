import ctypes
handle = ctypes.CDLL("./libwriter.so").writer_open()
ctypes.CDLL("./libreader.so").reader_size(handle)
