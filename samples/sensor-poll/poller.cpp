#include <unistd.h>
#include <thread>

extern "C" void poller_start() {
    std::thread([] {
        for (;;)
            usleep(50000);
    }).detach();
}
