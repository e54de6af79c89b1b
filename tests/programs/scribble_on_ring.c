// Loads and forks while it writes over the recorder's ring, in ways that the seed in its argument picks.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static unsigned char *start, *end;

static void scribble(int round) {
    // A few changed bytes leave most records believable, which is the harder case.
    for (int i = 0; i < 40; i++) start[4096 + rand() % 12000] = rand() % 2 ? rand() : 0xff;
    if (round % 20 == 9) start[rand() % 1100] = rand();
    if (round % 100 == 50) memset(start, (int[]){0, 0xff, rand()}[rand() % 3], end - start);
}

int main(int argc, char **argv) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[400]; fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:ldtrace")) sscanf(line, "%p-%p", &start, &end);
    srand(atoi(argv[1]));
    int loads = 0;
    for (int round = 0; round < 200; round++) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        loads += dlsym(library, "cos") && !dlopen("libabsent.so", RTLD_NOW) && !dlclose(library);
        scribble(round);
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    printf("%d\n", loads);
    return 3;
}
