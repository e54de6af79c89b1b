#include <stdlib.h>

int score(int hits);

int main(void) {
    score(1);
    system(": > libscore.so");
    return score(2);
}
