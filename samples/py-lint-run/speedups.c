void *PyOld_InitModule(void);

void *PyInit_speedups(void) {
    return PyOld_InitModule();
}
