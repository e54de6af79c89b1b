void trace_begin(void) __attribute__((weak));
int engine_run(void) { trace_begin(); return 0; }
