/* For tests only: x86 intrinsics on any CPU, through SIMDe. What SIMDe lacks is written out here,
 * and so are its masked accesses, which touch the lanes that the real instructions leave alone. */
#ifndef DNNB_TEST_IMMINTRIN_H
#define DNNB_TEST_IMMINTRIN_H

#pragma GCC system_header

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx2.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>
#ifdef DNNB_EMULATES_AVX512
#include <simde/x86/avx512.h>
#endif

#ifdef DNNB_EMULATES_AMX
#include "amx_shim.h"
#endif

#include <stdint.h>
#include <string.h>

#undef _mm256_maskload_epi32
static inline __m256i _mm256_maskload_epi32(const void *from, __m256i mask) {
    int32_t wanted[8], lanes[8] = {0};
    memcpy(wanted, &mask, sizeof mask);
    for (int i = 0; i < 8; i++)
        if (wanted[i] < 0)
            memcpy(&lanes[i], (const char *)from + 4 * i, 4);
    memcpy(&mask, lanes, sizeof mask);
    return mask;
}

/* Adds to each 32-bit lane the dot product of its elements, modulo 2^32. */
#define DOT(name, vector, left_type, right_type)                                                   \
    static inline vector name(vector sum, vector a, vector b) {                                    \
        uint32_t sums[sizeof sum / 4];                                                             \
        left_type left[sizeof a / sizeof(left_type)];                                              \
        right_type right[sizeof b / sizeof(right_type)];                                           \
        memcpy(sums, &sum, sizeof sum);                                                            \
        memcpy(left, &a, sizeof a);                                                                \
        memcpy(right, &b, sizeof b);                                                               \
        for (size_t i = 0; i < sizeof left / sizeof *left; i++)                                    \
            sums[i * sizeof *left / 4] += (uint32_t)(left[i] * right[i]);                          \
        memcpy(&sum, sums, sizeof sum);                                                            \
        return sum;                                                                                \
    }

DOT(_mm256_dpbusd_avx_epi32, __m256i, uint8_t, int8_t)
DOT(_mm256_dpwssd_avx_epi32, __m256i, int16_t, int16_t)

#ifdef DNNB_EMULATES_AVX512
#define __mmask8 uint8_t
#define __mmask16 uint16_t
#define __m512bh simde__m512bh

#undef _mm512_mask_storeu_epi32
static inline void _mm512_mask_storeu_epi32(void *to, uint16_t mask, __m512i v) {
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy((char *)to + 4 * i, (const char *)&v + 4 * i, 4);
}

static inline __m512i _mm512_maskz_loadu_epi32(uint16_t mask, const void *from) {
    __m512i v = {0};
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1)
            memcpy((char *)&v + 4 * i, (const char *)from + 4 * i, 4);
    return v;
}

#undef _mm256_mask_storeu_epi32
static inline void _mm256_mask_storeu_epi32(void *to, uint8_t mask, __m256i v) {
    _mm512_mask_storeu_epi32(to, mask, _mm512_castsi256_si512(v));
}

#undef _mm256_maskz_loadu_epi32
static inline __m256i _mm256_maskz_loadu_epi32(uint8_t mask, const void *from) {
    return _mm512_castsi512_si256(_mm512_maskz_loadu_epi32(mask, from));
}

static inline void copy_masked_bytes(void *to, const void *from, uint32_t mask) {
    for (int i = 0; i < 32; i++)
        if (mask >> i & 1)
            ((char *)to)[i] = ((const char *)from)[i];
}

#undef _mm256_maskz_loadu_epi8
static inline __m256i _mm256_maskz_loadu_epi8(uint32_t mask, const void *from) {
    __m256i v = {0};
    copy_masked_bytes(&v, from, mask);
    return v;
}

#undef _mm512_maskz_loadu_epi8
static inline __m512i _mm512_maskz_loadu_epi8(uint64_t mask, const void *from) {
    __m512i v = {0};
    copy_masked_bytes(&v, from, (uint32_t)mask);
    copy_masked_bytes((char *)&v + 32, (const char *)from + 32, (uint32_t)(mask >> 32));
    return v;
}

#undef _mm_maskz_loadu_epi8
static inline __m128i _mm_maskz_loadu_epi8(uint16_t mask, const void *from) {
    return _mm256_castsi256_si128(_mm256_maskz_loadu_epi8(mask, from));
}

#undef _mm_mask_storeu_epi8
static inline void _mm_mask_storeu_epi8(void *to, uint16_t mask, __m128i v) {
    copy_masked_bytes(to, &v, mask);
}

#undef _mm512_mask_storeu_epi8
static inline void _mm512_mask_storeu_epi8(void *to, uint64_t mask, __m512i v) {
    copy_masked_bytes(to, &v, (uint32_t)mask);
    copy_masked_bytes((char *)to + 32, (const char *)&v + 32, (uint32_t)(mask >> 32));
}

#undef _mm512_zextsi128_si512
#define _mm512_zextsi128_si512(v) _mm512_inserti32x4(_mm512_setzero_si512(), v, 0)
#undef _mm512_zextsi256_si512
#define _mm512_zextsi256_si512(v) _mm512_inserti64x4(_mm512_setzero_si512(), v, 0)

#undef _mm256_mask_storeu_epi8
static inline void _mm256_mask_storeu_epi8(void *to, uint32_t mask, __m256i v) {
    copy_masked_bytes(to, &v, mask);
}

static inline void _mm512_stream_si512(void *to, __m512i v) {
    if ((uintptr_t)to % sizeof v)
        __builtin_trap();
    memcpy(to, &v, sizeof v);
}

/* Converts each element as a C cast does. */
#define CONVERT(name, from_vector, from_type, to_vector, to_type)                                  \
    static inline to_vector name(from_vector v) {                                                  \
        from_type from[sizeof v / sizeof(from_type)];                                              \
        to_type to[sizeof from / sizeof *from];                                                    \
        to_vector result;                                                                          \
        memcpy(from, &v, sizeof v);                                                                \
        for (size_t i = 0; i < sizeof from / sizeof *from; i++)                                    \
            to[i] = (to_type)from[i];                                                              \
        memcpy(&result, to, sizeof result);                                                        \
        return result;                                                                             \
    }

CONVERT(_mm512_cvtepu8_epi32, __m128i, uint8_t, __m512i, int32_t)
CONVERT(_mm512_cvtepi8_epi32, __m128i, int8_t, __m512i, int32_t)
CONVERT(_mm512_cvtepu8_epi16, __m256i, uint8_t, __m512i, int16_t)
CONVERT(_mm512_cvtepi32_epi8, __m512i, uint32_t, __m128i, uint8_t)
CONVERT(_mm512_cvtepi32_epi16, __m512i, uint32_t, __m256i, uint16_t)

#undef _mm512_cvtneps_pbh
#define __m256bh __m256i
static inline __m256i _mm512_cvtneps_pbh(__m512 v) {
    uint32_t bits[16];
    memcpy(bits, &v, sizeof v);
    for (int i = 0; i < 16; i++)
        if ((bits[i] & 0x7fffffff) > 0x7f800000)
            bits[i] = bits[i] >> 16 | 0x40;
        else if (bits[i] & 0x7f800000)
            bits[i] = (bits[i] + 0x7fff + (bits[i] >> 16 & 1)) >> 16;
        else
            bits[i] = bits[i] >> 16 & 0x8000;
    __m512i rounded;
    memcpy(&rounded, bits, sizeof bits);
    return _mm512_cvtepi32_epi16(rounded);
}

#undef _mm512_cvtne2ps_pbh
static inline __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
    const __m256i halves[] = {_mm512_cvtneps_pbh(low), _mm512_cvtneps_pbh(high)};
    __m512bh both;
    memcpy(&both, halves, sizeof both);
    return both;
}

static inline __m256i _mm512_maskz_cvtps_ph(uint16_t mask, __m512 v, int rounding) {
    if (mask != 0xffff || rounding != _MM_FROUND_TO_NEAREST_INT)
        __builtin_trap();
    __m256 halves[2];
    memcpy(halves, &v, sizeof v);
    return _mm256_set_m128i(_mm256_cvtps_ph(halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(halves[0], _MM_FROUND_TO_NEAREST_INT));
}
#endif

#endif
