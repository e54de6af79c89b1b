#include <dlfcn.h>
#include <stdlib.h>
#include <map>
#include <string>

void *operator new(size_t size) {
    return malloc(size);
}

void operator delete(void *block) noexcept {
    free(block);
}

int main() {
    std::map<std::string, int> results;
    for (auto path : {"./libleft.so", "./libright.so"})
        results[path] = ((int (*)())dlsym(dlopen(path, RTLD_NOW | RTLD_GLOBAL), "plugin_run"))();
}
