#include <stdlib.h>

int main(void) {
    for (int round = 0; round < 10; round++) *(volatile char *)malloc(100) = 0;
}
