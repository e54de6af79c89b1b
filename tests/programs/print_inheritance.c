// Prints what a process inherits.
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>

extern char **environ;

static void print_lines(const char *path, const char *const *prefixes) {
    FILE *file = fopen(path, "r");
    for (char line[256]; fgets(line, sizeof line, file);)
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            if (!strncmp(line, *prefix, strlen(*prefix))) fputs(line, stdout);
}

int main(void) {
    for (int descriptor = 0; descriptor < 256; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("fd %d %o\n", descriptor, fcntl(descriptor, F_GETFL));
    for (char **variable = environ; *variable; variable++) puts(*variable);
    printf("personality %x\n", personality(0xffffffff));
    print_lines("/proc/self/limits", (const char *[]){"Max", NULL});
    print_lines("/proc/self/status", (const char *[]){"Umask", "SigPnd", "ShdPnd", "SigBlk", "SigIgn", "SigCgt",
                                                      "NoNewPrivs", "Seccomp", "Cpus_allowed", NULL});
}
