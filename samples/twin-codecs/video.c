#include <assert.h>

int checksum(int value);

int video_encode(int frames) {
    int sum = checksum(frames);
    assert(frames > 0);
    return sum;
}
