void cache_reset(void);
int main(void) { cache_reset(); }
