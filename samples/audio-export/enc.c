int encode(int sample) {
    return sample / 2;
}
