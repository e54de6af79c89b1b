int video_encode(int frames);

int main(void) {
    return video_encode(0);
}
