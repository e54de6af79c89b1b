#include <x86intrin.h>

int hash_block(int seed) {
    return _mm_cvtsi128_si32(_mm_roti_epi32(_mm_set1_epi32(seed), 7));
}
