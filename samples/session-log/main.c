#include <stdio.h>

int main(void) {
    puts("done");
}
