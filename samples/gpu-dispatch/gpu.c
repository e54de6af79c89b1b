int gpu_init(void) { return 0; }
