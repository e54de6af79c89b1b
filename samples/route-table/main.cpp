#include <unistd.h>
#include <thread>

extern "C" int route_cost(int hop);

int main() {
    std::thread([] {
        for (;;) {
            route_cost(3);
            usleep(1000);
        }
    }).detach();
    usleep(50000);
}
