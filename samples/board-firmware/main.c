#include <stdio.h>

int board_poll(int *registers);

void board_log(const char *text) {
    printf("[board] %s\n", text);
}

int main(void) {
    return board_poll(NULL);
}
