void journal_write(const char *text);

__attribute__((destructor)) static void goodbye(void) {
    journal_write("session ended");
}
