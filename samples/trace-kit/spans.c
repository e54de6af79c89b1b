static __thread char spans[1400];

char *span_buffer(void) {
    return spans;
}
