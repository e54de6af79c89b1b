#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *heartbeat(void *unused) {
    for (;;)
        sleep(1);
}

int main(void) {
    pthread_t thread;
    sem_t *request =
        mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(request, 1, 0);
    pthread_create(&thread, NULL, heartbeat, NULL);
    if (fork() == 0)
        _exit(sem_wait(request));
    sleep(6);
    sem_post(request);
    wait(NULL);
}
