#include <stdio.h>

void greet(int id) {
    printf("user %d\n", id);
}
