#include <dlfcn.h>
#include <unistd.h>

int main() {
    void *driver = dlopen("./libsensor.so", RTLD_NOW);
    ((void (*)())dlsym(driver, "sensor_open"))();
    usleep(120000);
    dlclose(driver);
    sleep(1);
}
