void *projection_module(void);

void *PyInit_geo(void) {
    return projection_module();
}
