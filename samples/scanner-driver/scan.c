int scan_page(void) {
    return 1;
}
