// Confines itself as its argument says, then loads ./libplugin.so in a child and in itself. Exits with the sum.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int confine(const char *how) {
    if (!strcmp(how, "chroot")) return unshare(CLONE_NEWUSER) || chroot(".");
    if (!strcmp(how, "namespaces")) return unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET);
    if (!strcmp(how, "undumpable")) return prctl(PR_SET_DUMPABLE, 0);
    for (int descriptor = 0; descriptor < 1024; descriptor++) close(descriptor);
    // The loader needs one.
    return setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, 1});
}

static int load(void) {
    void *plugin = dlopen("./libplugin.so", RTLD_NOW);
    return plugin ? ((int (*)(void))dlsym(plugin, "entry"))() : 100;
}

int main(int argc, char **argv) {
    int status;
    if (confine(argv[1])) return 99;
    if (fork() == 0) _exit(load());
    wait(&status);
    return WEXITSTATUS(status) + load();
}
