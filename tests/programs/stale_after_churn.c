// Opens a plugin, and then opens and closes another as often as the argument says. It prints the peak memory
// of its parent, closes the first plugin, and calls into it.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *open_early(void) { return dlopen("./libearly.so", RTLD_NOW); }

int main(int count, char **words) {
    char line[256];
    void *early = open_early();
    void (*work)(void) = dlsym(early, "work");
    for (int round = atoi(words[count - 1]); round > 0; round--) dlclose(dlopen("./libchurn.so", RTLD_NOW));
    snprintf(line, sizeof line, "/proc/%d/status", getppid());
    for (FILE *status = fopen(line, "r"); fgets(line, sizeof line, status);)
        if (strstr(line, "VmHWM")) dprintf(1, "%s", line);
    dlclose(early);
    work();
}
