#include <stdio.h>

int main() {
    puts("no runs");
}
