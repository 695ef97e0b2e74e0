/* AVX2's vectors with AVX-512's 32 registers and masks, for microkernels of few columns. */
#ifndef DNNB_SIMD_AVX512_HALVES_H
#define DNNB_SIMD_AVX512_HALVES_H

#define SIMD_HAS_MASKS
#include "simd/avx2.h"

INLINE __mmask8 first_lanes(int64_t lanes) { return (__mmask8)((1U << lanes) - 1); }

INLINE vi vi_load_n(const void *from, int64_t lanes) {
    return (vi)_mm256_maskz_loadu_epi32(first_lanes(lanes), from);
}

INLINE void vi_store_n(void *to, vi v, int64_t lanes) {
    _mm256_mask_storeu_epi32(to, first_lanes(lanes), (__m256i)v);
}

INLINE void load_tail(char *tail, const void *from, int64_t bytes) {
    const __m128i loaded = _mm_maskz_loadu_epi8((__mmask16)((1U << bytes) - 1), from);
    memcpy(tail, &loaded, sizeof loaded);
}

INLINE void store_tail(void *to, const char *tail, int64_t size, int64_t bytes) {
    const __m128i stored = size == sizeof(__m128i) ? load_128_bits(tail) : load_64_bits(tail);
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << bytes) - 1), stored);
}

INLINE void vi_store_bytes(void *to, vi v, int64_t bytes) {
    _mm256_mask_storeu_epi8(to, (1U << bytes) - 1, (__m256i)v);
}

#endif
