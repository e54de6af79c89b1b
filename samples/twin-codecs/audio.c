int checksum(int value);

int audio_encode(int samples) {
    return checksum(samples);
}
