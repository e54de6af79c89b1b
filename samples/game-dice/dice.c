#include <stdlib.h>

int dice_roll(void) { return random() % 6 + 1; }
