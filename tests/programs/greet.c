// Needs no header, so that it builds for any word size.
int puts(const char *);

int main(void) {
    puts("hello");
    return 4;
}
