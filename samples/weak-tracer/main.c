int engine_run(void);
int main(void) { return engine_run(); }
