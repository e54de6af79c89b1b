#include <stdlib.h>

struct img { char *pixels; long width; };
struct img *img_new(int w) { struct img *i = malloc(sizeof *i); i->width = w; i->pixels = malloc(w); return i; }
