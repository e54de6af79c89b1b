// Four processes open a plugin, look up names that are all different, and close it, until about as many
// events as the argument says have happened. Then the first calls into the plugin that it has closed.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PROCESSES = 4, FAILING_LOOKUPS = 10, EVENTS_A_ROUND = FAILING_LOOKUPS + 10 };

static void (*churn(int rounds))(void) {
    void *function = 0;
    for (int round = 0; round < rounds; round++) {
        void *plugin = dlopen("./libplugin.so", RTLD_NOW);
        for (int lookup = 0; lookup < FAILING_LOOKUPS; lookup++) {
            char name[64];
            snprintf(name, sizeof name, "optional_hook_%d_%d", round, lookup);
            dlsym(plugin, name);
        }
        function = dlsym(plugin, "codec_flush");
        dlclose(plugin);
    }
    return function;
}

int main(int count, char **words) {
    int rounds = atoi(words[count - 1]) / EVENTS_A_ROUND / PROCESSES;
    for (int child = 1; child < PROCESSES; child++)
        if (!fork()) return !churn(rounds);
    void (*stale)(void) = churn(rounds);
    while (wait(0) > 0) {}
    stale();
}
