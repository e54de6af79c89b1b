int driver_get(void), state;
__attribute__((constructor)) static void tool_start(void) { state = driver_get(); }
