#include <dlfcn.h>
#include <stdio.h>
#include <memory>

#include "shape.h"

int main() {
    void *plugin = dlopen("./libcircle.so", RTLD_NOW);
    std::unique_ptr<Shape> shape(((Shape * (*)()) dlsym(plugin, "make_shape"))());
    printf("%f\n", shape->area());
    dlclose(plugin);
}
