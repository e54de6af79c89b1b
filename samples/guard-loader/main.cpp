#include <dlfcn.h>
#include <thread>
#include <unistd.h>

void *api_entry();
int main() {
    std::thread first(api_entry);
    usleep(100000);
    dlopen("./libext.so", RTLD_NOW);
    first.join();
}
