#define _GNU_SOURCE
#include <dlfcn.h>

struct entry {
    const char *label;
    void (*action)(void);
};

static void run_action(struct entry *entry) {
    entry->action();
}

int main(void) {
    struct entry quit = {"Quit"};
    void (*banner)(void) = dlsym(RTLD_DEFAULT, "plugin_banner");
    if (banner)
        banner();
    run_action(&quit);
}
