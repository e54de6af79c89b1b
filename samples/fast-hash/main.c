int hash_block(int seed);

int main(void) {
    return hash_block(4) == 0;
}
