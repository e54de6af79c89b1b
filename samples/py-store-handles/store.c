#include <stdlib.h>

static int *table[8];
int store_open(void) { table[1] = calloc(1, sizeof(int)); return 1; }
int store_size(int id) { return *table[id]; }
