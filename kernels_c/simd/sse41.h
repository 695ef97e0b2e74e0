/* SSE4.1. portable.h says what each operation means. */
#ifndef DNNB_SIMD_SSE41_H
#define DNNB_SIMD_SSE41_H

#define VEC_BYTES 16

#include "simd/x86.h"

INLINE vi vi_load_n(const void *from, int64_t lanes) {
    if (lanes == 1)
        return (vi)load_quarter(from);
    if (lanes == 2)
        return (vi)load_64_bits(from);
    const char *upper = (const char *)from + 8;
    return (vi)_mm_unpacklo_epi64(load_64_bits(from),
                                  lanes == 3 ? load_quarter(upper) : load_64_bits(upper));
}

INLINE void vi_store_8(void *to, vi v) {
    const __m128i low_bytes = _mm_shuffle_epi8((__m128i)v, _mm_set1_epi32(0x0c080400));
    memcpy(to, &low_bytes, LANES);
}

INLINE void vi_store_16(void *to, vi v) {
    const __m128i low_halves = _mm_shuffle_epi8((__m128i)v, _mm_set1_epi64x(0x0d0c090805040100));
    memcpy(to, &low_halves, 2 * LANES);
}

INLINE vi vb_load_table(const void *from) { return (vi)_mm_loadu_si128(from); }

INLINE vi vi_zip_low(vi a, vi b) { return (vi)_mm_unpacklo_epi32((__m128i)a, (__m128i)b); }
INLINE vi vi_zip_high(vi a, vi b) { return (vi)_mm_unpackhi_epi32((__m128i)a, (__m128i)b); }
INLINE uint32_t vi_mask_bits(vi mask) { return (uint32_t)_mm_movemask_ps((vf)mask); }

#endif
