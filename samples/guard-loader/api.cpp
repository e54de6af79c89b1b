#include <dlfcn.h>
#include <unistd.h>

void *api_entry() {
    static void *entry = (usleep(400000), dlsym(RTLD_DEFAULT, "puts"));
    return entry;
}
