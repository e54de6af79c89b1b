#include <stdlib.h>

struct img { long width; char *pixels; };
struct img *img_new(int w) { struct img *i = malloc(sizeof *i); i->width = w; i->pixels = malloc(w); return i; }
