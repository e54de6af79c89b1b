#include <stdlib.h>
#include <stdio.h>

int dso_find(const char *, void **);
int main(void) {
    const char *names[] = {"gpu_init", "gpu_sync", "gpu_profile"};
    int (**table)(void) = calloc(3, sizeof *table);
    for (int i = 0; i < 3; i++) dso_find(names[i], (void **)&table[i]);
    if (table[2]) table[2]();
    printf("%d\n", table[0]());
    printf("%d\n", table[1]());
}
