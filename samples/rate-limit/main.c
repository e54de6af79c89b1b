long per_second(long events, long window);

long clock_seconds(void) {
    return 0;
}

int main(void) {
    return per_second(10, 0);
}
