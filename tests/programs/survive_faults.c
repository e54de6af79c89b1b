// Gets over one fault by repairing the page, and another by jumping away. Exits with 3.
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>

static sigjmp_buf escape;
static char *page;

static void recover(int signal, siginfo_t *info, void *context) {
    if (info->si_addr != page) siglongjmp(escape, 1);
    mprotect(page, 1, PROT_WRITE);
}

int main(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, NULL);
    page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 3;
    if (!sigsetjmp(escape, 1)) *(volatile int *)0 = 0;
    return *page;
}
