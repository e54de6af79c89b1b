#include <stdio.h>

static FILE *journal;

__attribute__((constructor)) static void start(void) {
    journal = fopen("journal.txt", "w");
}

__attribute__((destructor)) static void stop(void) {
    fclose(journal);
    journal = NULL;
}

void journal_write(const char *text) {
    fprintf(journal, "> %s\n", text);
    fflush(journal);
}
