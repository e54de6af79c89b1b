void harmonics(void) {}
