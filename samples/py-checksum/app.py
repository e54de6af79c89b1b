import ctypes
ctypes.CDLL("./libzipper.so", ctypes.RTLD_GLOBAL)
packet = ctypes.CDLL("./libpacket.so")
assert packet.packet_seal(b"ab") == 195, "bad checksum"
