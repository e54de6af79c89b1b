// Prints the first five bytes of its own main.
#include <stdio.h>

int main(void) {
    for (int index = 0; index < 5; index++) printf("%02x", ((unsigned char *)main)[index]);
}
