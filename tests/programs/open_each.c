/* Opens each argument, calls its `entry`, and closes it. One that starts with + is global, and stays open. */
#include <dlfcn.h>
#include <stdio.h>

static void close_plugin(void *handle) { dlclose(handle); }

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        int stays = argv[i][0] == '+';
        void *handle = dlopen(argv[i] + stays, RTLD_NOW | (stays ? RTLD_GLOBAL : 0));
        if (!handle) return 1;
        int (*entry)(void) = (int (*)(void))dlsym(handle, "entry");
        if (entry) printf("%d\n", entry());
        if (!stays) close_plugin(handle);
    }
    return 0;
}
