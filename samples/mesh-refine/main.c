long cell_volume(void *cell);

int main(void) {
    void *recycled = (void *)0xdeadbeefdeadbeef;
    return cell_volume(recycled) > 0;
}
