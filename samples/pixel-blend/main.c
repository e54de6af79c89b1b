#include <stdlib.h>

void blend(float *out, const float *in);

int main(void) {
    float *row = calloc(16, sizeof *row);
    blend(row, row + 5);
}
