#include <unistd.h>

int settings() { static int value = usleep(500000); return value; }
