#include <dlfcn.h>
#include <stdlib.h>

struct job { void (*extra)(void), (*on_done)(void); };
__attribute__((noipa)) static int finish(struct job *j) {
    if (j->extra) j->extra();
    j->on_done();
    return 0;
}
int main(void) {
    struct job *j = calloc(1, sizeof *j);
    j->extra = dlsym(dlopen("./libplug.so", RTLD_NOW), "plugin_extra");
    return finish(j);
}
