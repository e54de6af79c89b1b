int beam_width(void) {
    return 0;
}
