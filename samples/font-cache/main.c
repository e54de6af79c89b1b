#include <dlfcn.h>

static void cache_drop(void *borrowed) {
    dlclose(borrowed);
}

int main(void) {
    void *font = dlopen("./libglyphs.so", RTLD_NOW);
    int *widths = dlsym(font, "glyph_widths");
    cache_drop(font);
    widths[65] = 9;
    return dlclose(font);
}
