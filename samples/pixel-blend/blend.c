#include <xmmintrin.h>

void blend(float *out, const float *in) {
    _mm_store_ps(out, _mm_add_ps(_mm_load_ps(in), _mm_load_ps(out)));
}
