void note(const char *);
__attribute__((destructor)) static void stop(void) { note("bye\n"); }
