#include <stdio.h>

__attribute__((weak)) void board_log(const char *text) {
    fputs(text, stderr);
}

int board_poll(int *registers) {
    board_log("polling");
    return registers[2];
}
