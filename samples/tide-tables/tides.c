void harmonics(void);

void tides_(void) {
    harmonics();
}
