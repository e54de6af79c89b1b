#include <dlfcn.h>
#include <pthread.h>

static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *tool;
static void driver_init(void) { tool = dlopen("./libtool.so", RTLD_NOW); }
int driver_get(void) { pthread_once(&once, driver_init); return !tool; }
