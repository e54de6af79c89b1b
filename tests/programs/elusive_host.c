/* elusive_host HOW THEN: loads ./libelusive.so in a way that makes its file hard to find, and calls it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char path[64] = "./libelusive.so";
    int memory = -1;
    if (count != 3) return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (strstr(arguments[1], "memfd")) {
        memory = memfd_create("libelusive.so", 0);
        sendfile(memory, open(path, O_RDONLY), NULL, 1 << 20);
        rename("decoy.so", path);
        sprintf(path, "/proc/self/fd/%d", memory);
    }
    void *library = dlopen(path, RTLD_NOW);
    if (!library) return 3;
    if (!strcmp(arguments[1], "closed-memfd")) close(memory);
    if (!strcmp(arguments[1], "delete")) unlink(path);
    if (!strcmp(arguments[1], "replace")) rename("decoy.so", path);
    return ((int (*)(int))dlsym(library, "enter"))(!strcmp(arguments[2], "wait")) + 4;
}
