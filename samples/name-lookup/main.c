#include <stdlib.h>

void greet(int id);

int main(void) {
    greet(1);
    system("cp update.so libnames.so");
    greet(2);
}
