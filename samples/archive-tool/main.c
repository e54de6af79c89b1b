void pack_file(void);
void pack_stream(void);

int main(void) {
    pack_file();
    pack_stream();
}
