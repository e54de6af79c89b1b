int qr_mask(void) {
    return 5;
}
