int store_open(void);
int writer_open(void) { return store_open(); }
