#include <dlfcn.h>
#include <stdlib.h>

int main(void) {
    for (int frame = 0; frame < 4;) {
        void *game = dlopen("./libgame.so", RTLD_NOW);
        system("cp libgame.so next.so && mv next.so libgame.so");
        frame = ((int (*)(int))dlsym(game, "step"))(frame);
        dlclose(game);
    }
}
