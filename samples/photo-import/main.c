#include <dlfcn.h>
#include <stdio.h>

static int read_header(FILE *file) {
    return fgetc(file);
}

int main(void) {
    void *exif = dlopen("./libexif.so", RTLD_NOW);
    if (dlsym(exif, "exif_extra"))
        puts("extras");
    dlclose(exif);
    if (dlopen("librawphoto.so", RTLD_NOW))
        puts("raw support");
    return read_header(fopen("photo.jpg", "r"));
}
