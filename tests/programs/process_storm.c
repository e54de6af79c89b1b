// Ten thousand processes, fifty at a time, each look up a name. Every other one runs this program again first.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc > 1) return !dlsym(RTLD_DEFAULT, "puts");
    for (int batch = 0, status; batch < 200; batch++) {
        for (int i = 0; i < 50; i++)
            if (fork() == 0) _exit(i % 2 ? execl(argv[0], argv[0], "again", NULL) : main(2, argv));
        for (int i = 0; i < 50; i++)
            if (wait(&status) < 0 || status) return 1;
    }
}
