const char *unit_name(void) {
    return "kelvin";
}
