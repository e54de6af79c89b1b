// Installs the seccomp filter that its first argument names, and says so. Then it runs the other arguments, or loads.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KILL_AT(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)
#define FILTER(...) {BPF_STMT(BPF_LD | BPF_ABS, 0), __VA_ARGS__, BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}
#define PROGRAM(filter) &(struct sock_fprog){sizeof filter / sizeof *filter, filter}

static struct sock_filter lenient[] = FILTER(KILL_AT(mount), KILL_AT(reboot));
static struct sock_filter harsh[] = FILTER(KILL_AT(gettid), KILL_AT(tgkill), KILL_AT(memfd_create));

static int install(const char *name) {
    if (!strcmp(name, "strict")) return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    if (!strcmp(name, "harsh")) return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PROGRAM(harsh));
    if (!strcmp(name, "harsh-by-syscall")) return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, PROGRAM(harsh));
    // libseccomp asks in this way whether the call exists.
    syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, PROGRAM(lenient));
}

int main(int argc, char **argv) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || install(argv[1])) return 99;
    write(STDERR_FILENO, "confined\n", 9);
    if (!strcmp(argv[1], "strict")) syscall(SYS_exit, 0);
    return argc > 2 ? execvp(argv[2], argv + 2) : !dlopen("libm.so.6", RTLD_NOW);
}
