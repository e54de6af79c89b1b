void tile_draw(void);
int main(void) { tile_draw(); return 0; }
