static __thread char counters[600];

char *counter_buffer(void) {
    return counters;
}
