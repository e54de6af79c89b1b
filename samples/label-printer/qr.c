int qr_mask(void);

int qr_draw(void) {
    return qr_mask();
}
