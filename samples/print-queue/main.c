#include <stdio.h>

int options = 5;
int page_width(void);

int main(void) {
    printf("%d %d\n", options, page_width());
}
