/* The tests know these line numbers. */
static inline __attribute__((always_inline)) void store(volatile int *target) {
    *target = 1;
}

static __attribute__((noipa)) int update(int *target) {
    store(target);
    return *target;
}

int main(void) {
    return update(0) + 1;
}
