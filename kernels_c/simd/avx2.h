/* AVX2 with FMA, and optionally F16C and AVX-VNNI. portable.h says what each operation means. */
#ifndef DNNB_SIMD_AVX2_H
#define DNNB_SIMD_AVX2_H

#define VEC_BYTES 32

#include "simd/x86.h"

#define SIMD_HAS_STORE_N
#ifndef SIMD_HAS_MASKS
INLINE vi vi_load_n(const void *from, int64_t lanes) {
    const vi wanted = (vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)lanes;
    return (vi)_mm256_maskload_epi32(from, (__m256i)wanted);
}

/* In pieces, because a masked store takes tens of micro-operations on AMD's cores. */
INLINE void vi_store_n(void *to, vi v, int64_t lanes) {
    char *at = to;
    if (lanes == LANES) {
        memcpy(at, &v, sizeof v);
        return;
    }
    __m128i rest = _mm256_castsi256_si128((__m256i)v);
    if (lanes & 4) {
        memcpy(at, &rest, 16);
        rest = _mm256_extracti128_si256((__m256i)v, 1);
        at += 16;
    }
    if (lanes & 2) {
        memcpy(at, &rest, 8);
        rest = _mm_unpackhi_epi64(rest, rest);
        at += 8;
    }
    if (lanes & 1)
        memcpy(at, &rest, 4);
}
#endif

INLINE void vi_store_8(void *to, vi v) {
    const __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi32(0x0c080400));
    const __m128i low_bytes =
        _mm_unpacklo_epi32(_mm256_castsi256_si128(picked), _mm256_extracti128_si256(picked, 1));
    memcpy(to, &low_bytes, LANES);
}

INLINE void vi_store_16(void *to, vi v) {
    const __m256i picked = _mm256_shuffle_epi8((__m256i)v, _mm256_set1_epi64x(0x0d0c090805040100));
    const __m128i low_halves = _mm256_castsi256_si128(_mm256_permute4x64_epi64(picked, 0x08));
    memcpy(to, &low_halves, 2 * LANES);
}

#ifdef DNNB_F16C
#define SIMD_HAS_F16
INLINE vf vf_load_f16(const void *from) { return _mm256_cvtph_ps(load_128_bits(from)); }

INLINE void vf_store_f16(void *to, vf v) {
    const __m128i halves = _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
}
#endif

INLINE vi vb_load_table(const void *from) {
    return (vi)_mm256_broadcastsi128_si256(load_128_bits(from));
}

INLINE vi vi_zip_low(vi a, vi b) {
    return (vi)_mm256_permute2x128_si256(_mm256_unpacklo_epi32((__m256i)a, (__m256i)b),
                                         _mm256_unpackhi_epi32((__m256i)a, (__m256i)b), 0x20);
}

INLINE vi vi_zip_high(vi a, vi b) {
    return (vi)_mm256_permute2x128_si256(_mm256_unpacklo_epi32((__m256i)a, (__m256i)b),
                                         _mm256_unpackhi_epi32((__m256i)a, (__m256i)b), 0x31);
}

#define SIMD_HAS_TRANSPOSE
/* Only one of the three rounds crosses the halves. Loading halves would spare it, but takes twice
 * as many loads, and then fewer misses are under way at once. */
INLINE void vi_transpose(vi rows[LANES]) {
    __m256i halves[LANES];
    UNROLL
    for (int i = 0; i < 4; i++) {
        halves[i] = _mm256_permute2x128_si256((__m256i)rows[i], (__m256i)rows[i + 4], 0x20);
        halves[i + 4] = _mm256_permute2x128_si256((__m256i)rows[i], (__m256i)rows[i + 4], 0x31);
    }
    UNROLL
    for (int first = 0; first < LANES; first += 4) {
        const __m256i *v = halves + first;
        const __m256i a = _mm256_unpacklo_epi32(v[0], v[1]), b = _mm256_unpackhi_epi32(v[0], v[1]);
        const __m256i c = _mm256_unpacklo_epi32(v[2], v[3]), d = _mm256_unpackhi_epi32(v[2], v[3]);
        rows[first] = (vi)_mm256_unpacklo_epi64(a, c);
        rows[first + 1] = (vi)_mm256_unpackhi_epi64(a, c);
        rows[first + 2] = (vi)_mm256_unpacklo_epi64(b, d);
        rows[first + 3] = (vi)_mm256_unpackhi_epi64(b, d);
    }
}

INLINE uint32_t vi_mask_bits(vi mask) { return (uint32_t)_mm256_movemask_ps((vf)mask); }

#endif
