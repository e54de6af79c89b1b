#include <unistd.h>
#include <mutex>

static std::mutex guard;

extern "C" void cache_refresh() {
    std::lock_guard<std::mutex> hold(guard);
    usleep(700000);
}

extern "C" int cache_get() {
    std::lock_guard<std::mutex> hold(guard);
    return 1;
}
