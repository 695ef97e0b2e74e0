/* SSE4.1. portable.h says what each operation means. */
#ifndef DNNB_SIMD_SSE41_H
#define DNNB_SIMD_SSE41_H

#include <immintrin.h>

#define VEC_BYTES 16

#include "simd/types.h"

INLINE __m128i load_32_bits(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm_cvtsi32_si128(word);
}

INLINE __m128i load_64_bits(const void *from) {
    int64_t word;
    memcpy(&word, from, sizeof word);
    return _mm_cvtsi64_si128(word);
}

INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
INLINE vf vf_max(vf bound, vf x) { return _mm_max_ps(bound, x); }
INLINE vf vf_min(vf bound, vf x) { return _mm_min_ps(bound, x); }
INLINE vf vf_sqrt(vf x) { return _mm_sqrt_ps(x); }
INLINE vi vi_round(vf x) { return (vi)_mm_cvtps_epi32(x); }

INLINE vi vi_load_n(const void *from, int64_t lanes) {
    if (lanes == 1)
        return (vi)load_32_bits(from);
    if (lanes == 2)
        return (vi)load_64_bits(from);
    const char *upper = (const char *)from + 8;
    return (vi)_mm_unpacklo_epi64(load_64_bits(from),
                                  lanes == 3 ? load_32_bits(upper) : load_64_bits(upper));
}

INLINE void vi_store_n(void *to, vi v, int64_t lanes) {
    for (int i = 0; i < LANES; i++) {
        const int32_t word = v[i];
        if (i < lanes)
            memcpy((char *)to + 4 * i, &word, 4);
    }
}

INLINE void vi_stream(void *to, vi v) { _mm_stream_si128(to, (__m128i)v); }
INLINE void stream_fence(void) { _mm_sfence(); }

INLINE vi vi_load_u8(const void *from) { return (vi)_mm_cvtepu8_epi32(load_32_bits(from)); }
INLINE vi vi_load_s8(const void *from) { return (vi)_mm_cvtepi8_epi32(load_32_bits(from)); }
INLINE vi vi_load_u16(const void *from) { return (vi)_mm_cvtepu16_epi32(load_64_bits(from)); }
INLINE vh vh_load_u8(const void *from) { return (vh)_mm_cvtepu8_epi16(load_64_bits(from)); }
INLINE vh vh_load_s8(const void *from) { return (vh)_mm_cvtepi8_epi16(load_64_bits(from)); }

INLINE void vi_store_8(void *to, vi v) {
    const __m128i low_bytes = _mm_shuffle_epi8((__m128i)v, _mm_set1_epi32(0x0c080400));
    memcpy(to, &low_bytes, LANES);
}

INLINE void vi_store_16(void *to, vi v) {
    const __m128i low_halves = _mm_shuffle_epi8((__m128i)v, _mm_set1_epi64x(0x0d0c090805040100));
    memcpy(to, &low_halves, 2 * LANES);
}

INLINE vi vi_dot_s16(vi sum, vi a, vi b) {
    return vi_add(sum, (vi)_mm_madd_epi16((__m128i)a, (__m128i)b));
}

INLINE vi vi_dot_8_saturating(vi sum, vi data, vi weights) {
    const __m128i pairs = _mm_maddubs_epi16((__m128i)data, (__m128i)weights);
    return vi_add(sum, (vi)_mm_madd_epi16(pairs, _mm_set1_epi16(1)));
}

#define SIMD_HAS_LOOKUP
INLINE vi vb_load_table(const void *from) { return (vi)_mm_loadu_si128(from); }

INLINE vi vb_add_lookup(vi sum, vi table, vi indices) {
    return (vi)((vb)sum + (vb)_mm_shuffle_epi8((__m128i)table, (__m128i)indices));
}

INLINE vi vi_zip_low(vi a, vi b) { return (vi)_mm_unpacklo_epi32((__m128i)a, (__m128i)b); }
INLINE vi vi_zip_high(vi a, vi b) { return (vi)_mm_unpackhi_epi32((__m128i)a, (__m128i)b); }
INLINE uint32_t vi_mask_bits(vi mask) { return (uint32_t)_mm_movemask_ps((vf)mask); }

#include "simd/x86_in_place.h"

#endif
