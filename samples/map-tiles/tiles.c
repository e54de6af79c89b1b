struct img { char *pixels; long width; };
struct img *img_new(int);
void tile_draw(void) { img_new(256)->pixels[0] = 1; }
