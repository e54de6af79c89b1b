int frame_at(int *frames) {
    return frames[4];
}
