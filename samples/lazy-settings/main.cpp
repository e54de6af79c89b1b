#include <sys/wait.h>
#include <thread>
#include <unistd.h>

int settings();
int main() {
    std::thread warm(settings);
    usleep(100000);
    if (fork() == 0) _exit(settings());
    wait(nullptr);
    warm.join();
}
