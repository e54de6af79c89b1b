long clock_seconds(void) {
    return 1700000000;
}

long per_second(long events, long window) {
    return clock_seconds() + events / window;
}
