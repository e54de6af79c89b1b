void *projection_module(void) {
    return 0;
}
