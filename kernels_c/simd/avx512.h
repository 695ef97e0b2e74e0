/* AVX-512 F, BW, DQ and VL, and optionally VNNI, BF16 and VPOPCNTDQ. portable.h says what each
 * operation means. */
#ifndef DNNB_SIMD_AVX512_H
#define DNNB_SIMD_AVX512_H

#define VEC_BYTES 64

#include "simd/x86.h"

INLINE __mmask16 first_lanes(int64_t lanes) { return (__mmask16)((1U << lanes) - 1); }

INLINE vi vi_load_n(const void *from, int64_t lanes) {
    return (vi)_mm512_maskz_loadu_epi32(first_lanes(lanes), from);
}

#define SIMD_HAS_STORE_N
INLINE void vi_store_n(void *to, vi v, int64_t lanes) {
    _mm512_mask_storeu_epi32(to, first_lanes(lanes), (__m512i)v);
}

#define SIMD_HAS_MASKS
INLINE void load_tail(char *tail, const void *from, int64_t bytes) {
    const __m256i loaded = _mm256_maskz_loadu_epi8((1U << bytes) - 1, from);
    memcpy(tail, &loaded, sizeof loaded);
}

INLINE uint64_t first_bytes(int64_t bytes) { return UINT64_MAX >> (VEC_BYTES - bytes); }

/* A load that is wider than it need be crosses more lines of cache, whatever its mask. */
#define SIMD_HAS_LOAD_BYTES
INLINE vi vi_load_bytes(const void *from, int64_t most, int64_t bytes) {
    const uint64_t mask = first_bytes(bytes);
    if (most <= (int64_t)sizeof(__m128i))
        return (vi)_mm512_zextsi128_si512(_mm_maskz_loadu_epi8((uint16_t)mask, from));
    if (most <= (int64_t)sizeof(__m256i))
        return (vi)_mm512_zextsi256_si512(_mm256_maskz_loadu_epi8((uint32_t)mask, from));
    return (vi)_mm512_maskz_loadu_epi8(mask, from);
}

/* `count` halves go to the lanes from `first` on, as vi_load_u16 would find them there. */
#define SIMD_HAS_MERGING_LOAD
INLINE void merge_halves(char *tail, const char *from, int64_t first, int64_t count) {
    const uint32_t bytes = (uint32_t)((1ULL << 2 * count) - 1) << 2 * first;
    const __m256i merged = load_256_bits(tail) | _mm256_maskz_loadu_epi8(bytes, from - 2 * first);
    memcpy(tail, &merged, sizeof merged);
}

INLINE void store_tail(void *to, const char *tail, int64_t size, int64_t bytes) {
    if (size == sizeof(__m128i))
        _mm_mask_storeu_epi8(to, first_lanes(bytes), load_128_bits(tail));
    else
        _mm256_mask_storeu_epi8(to, (1U << bytes) - 1, load_256_bits(tail));
}

INLINE void vi_store_bytes(void *to, vi v, int64_t bytes) {
    _mm512_mask_storeu_epi8(to, first_bytes(bytes), (__m512i)v);
}

INLINE void vi_store_half(void *to, vi v, int half) {
    const __m256i part =
        half ? _mm512_extracti64x4_epi64((__m512i)v, 1) : _mm512_castsi512_si256((__m512i)v);
    memcpy(to, &part, sizeof part);
}

INLINE void vi_store_8(void *to, vi v) {
    const __m128i low_bytes = _mm512_cvtepi32_epi8((__m512i)v);
    memcpy(to, &low_bytes, sizeof low_bytes);
}

INLINE void vi_store_16(void *to, vi v) {
    const __m256i low_halves = _mm512_cvtepi32_epi16((__m512i)v);
    memcpy(to, &low_halves, sizeof low_halves);
}

#ifdef DNNB_AVX512_BF16
#define SIMD_HAS_DOT_BF16
INLINE vf vf_dot_bf16(vf sum, vi a, vi b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

INLINE void vf_store_bf16(void *to, vf v) {
    const __m256bh rounded = _mm512_cvtneps_pbh(v);
    memcpy(to, &rounded, sizeof rounded);
}

#define SIMD_HAS_BF16_PAIRS
INLINE void vf_store_bf16_pair(void *to, vf first, vf second) {
    const __m512bh rounded = _mm512_cvtne2ps_pbh(second, first);
    memcpy(to, &rounded, sizeof rounded);
}
#endif

#define SIMD_HAS_F16
INLINE vf vf_load_f16(const void *from) { return _mm512_cvtph_ps(load_256_bits(from)); }

INLINE void vf_store_f16(void *to, vf v) {
    const __m256i halves = _mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &halves, sizeof halves);
}

#ifdef DNNB_AVX512_VPOPCNTDQ
#define SIMD_HAS_COUNT_BITS
INLINE vi vi_count_bits(vi sum, vi bits) {
    return vi_add(sum, (vi)_mm512_popcnt_epi32((__m512i)bits));
}

#ifdef SIMD_HAS_IN_PLACE
INLINE vi vi_count_bits_in_place(vi sum, vi bits) {
    __asm__("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_popcnt_epi32((__m512i)bits)));
    return sum;
}
#endif
#endif

INLINE vi vb_load_table(const void *from) {
    return (vi)_mm512_broadcast_i32x4(load_128_bits(from));
}

INLINE vi vi_zip_low(vi a, vi b) {
    const vi order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    return (vi)_mm512_permutex2var_epi32((__m512i)a, (__m512i)order, (__m512i)b);
}

INLINE vi vi_zip_high(vi a, vi b) {
    const vi order = {8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
    return (vi)_mm512_permutex2var_epi32((__m512i)a, (__m512i)order, (__m512i)b);
}

#define SIMD_HAS_WHERE_GREATER
INLINE vi vi_where_greater(vf a, vf b, vi if_true, vi if_false) {
    return (vi)_mm512_mask_mov_epi32((__m512i)if_false, _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ),
                                     (__m512i)if_true);
}

INLINE uint32_t vi_mask_bits(vi mask) { return _mm512_movepi32_mask((__m512i)mask); }

#endif
