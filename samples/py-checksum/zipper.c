unsigned checksum(const char *s) { unsigned h = 5381; while (*s) h = h * 33 + *s++; return h; }
