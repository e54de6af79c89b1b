#include <stddef.h>

size_t strnlen(const char *s, size_t max) { size_t n = 0; while (n < max && s[n]) n++; return n; }
int name_too_long(const char *s) { return strnlen(s, 9) > 8; }
