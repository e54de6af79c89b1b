unsigned checksum(const char *s) { unsigned h = 0; while (*s) h += *s++; return h; }
unsigned packet_seal(const char *s) { return checksum(s) & 0xffff; }
