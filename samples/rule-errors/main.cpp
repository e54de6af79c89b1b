#include <cstdio>
#include <dlfcn.h>
#include <exception>

struct Plugin {
    void *handle = dlopen("./librule.so", RTLD_NOW);
    ~Plugin() { dlclose(handle); }
};
int main() {
    try {
        Plugin plugin;
        ((void (*)())dlsym(plugin.handle, "rule_run"))();
    } catch (const std::exception &e) { puts(e.what()); }
}
