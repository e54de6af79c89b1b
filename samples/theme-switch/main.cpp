#include <dlfcn.h>

struct Library {
    void *handle;

    ~Library() { dlclose(handle); }
};

static void apply(Library theme) {
    dlsym(theme.handle, "theme_colour");
}

int main() {
    Library theme{dlopen("./libtheme.so", RTLD_NOW)};
    apply(theme);
}
