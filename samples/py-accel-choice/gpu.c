int driver_sum(int a, int b);

int sum(int a, int b) {
    return driver_sum(a, b);
}
