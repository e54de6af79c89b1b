// Prints its pid. For each line of input, loads a library here and in a child, and repeats the line.
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static int load(void) {
    // Often enough to fill a ring that nobody reads.
    for (int round = 0; round < 200; round++) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        if (!library || !dlsym(library, "cos") || dlclose(library)) return 1;
    }
    return 0;
}

int main(void) {
    dprintf(1, "%d\n", getpid());
    for (char line[80]; fgets(line, sizeof line, stdin);) {
        int status;
        if (fork() == 0) _exit(load());
        if (load() || wait(&status) < 0 || status) return 1;
        dprintf(1, "loaded %s", line);
    }
}
