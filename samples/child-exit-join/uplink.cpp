#include <condition_variable>
#include <mutex>
#include <thread>

static struct Uplink {
    std::mutex lock;
    std::condition_variable wake;
    bool stop = false, stopped = false;
    std::thread worker{[this] {
        std::unique_lock<std::mutex> held(lock);
        wake.wait(held, [this] { return stop; });
        stopped = true;
        wake.notify_all();
    }};
    ~Uplink() {
        std::unique_lock<std::mutex> held(lock);
        stop = true;
        wake.notify_all();
        wake.wait(held, [this] { return stopped; });
        worker.join();
    }
} uplink;
