int beam_width(void);

int main(void) {
    return beam_width();
}
