static int defaults[] = {80, 66};
int *options = defaults;

int page_width(void) {
    return options[0];
}
