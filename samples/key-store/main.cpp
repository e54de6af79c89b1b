#include <dlfcn.h>
#include <thread>

int main() {
    std::thread([] {
        void *library = dlopen("./libscratch.so", RTLD_NOW);
        ((void (*)())dlsym(library, "scratch_use"))();
        dlclose(library);
    }).join();
}
