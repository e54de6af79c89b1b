#include <unistd.h>
#include <mutex>
#include <thread>

static std::mutex savings, current;

static void transfer(std::mutex &from, std::mutex &to) {
    std::lock_guard<std::mutex> first(from);
    usleep(300000);
    std::lock_guard<std::mutex> second(to);
}

int main() {
    std::thread one([] { transfer(savings, current); }), two([] { transfer(current, savings); });
    one.join();
    two.join();
}
