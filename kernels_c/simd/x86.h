/* What x86's ISAs share. Their intrinsics differ only in a prefix, which X86 supplies. */
#ifndef DNNB_SIMD_X86_H
#define DNNB_SIMD_X86_H

#if VEC_BYTES == 16
#include <smmintrin.h> /* It parses ten times as fast. */
#else
#include <immintrin.h>
#endif

#include "simd/types.h"

INLINE __m128i load_64_bits(const void *from) { return _mm_loadl_epi64(from); }
INLINE __m128i load_128_bits(const void *from) { return _mm_loadu_si128(from); }

#if VEC_BYTES == 64
#define X86(name) _mm512_##name
typedef __m512i vx;
INLINE __m256i load_256_bits(const void *from) { return _mm256_loadu_si256(from); }
INLINE __m256i load_half(const void *from) { return load_256_bits(from); }
INLINE __m128i load_quarter(const void *from) { return load_128_bits(from); }
INLINE void vi_stream(void *to, vi v) { _mm512_stream_si512(to, (vx)v); }
#elif VEC_BYTES == 32
#define X86(name) _mm256_##name
typedef __m256i vx;
INLINE __m128i load_half(const void *from) { return load_128_bits(from); }
INLINE __m128i load_quarter(const void *from) { return load_64_bits(from); }
INLINE void vi_stream(void *to, vi v) { _mm256_stream_si256(to, (vx)v); }
#else
#define X86(name) _mm_##name
typedef __m128i vx;
INLINE __m128i load_half(const void *from) { return load_64_bits(from); }
INLINE __m128i load_quarter(const void *from) { return _mm_cvtsi32_si128(load_word(from)); }
INLINE void vi_stream(void *to, vi v) { _mm_stream_si128(to, (vx)v); }
#endif

#if VEC_BYTES == 16
INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
#else
INLINE vf vf_fma(vf a, vf b, vf c) { return X86(fmadd_ps)(a, b, c); }
#endif
INLINE vf vf_max(vf bound, vf x) { return X86(max_ps)(bound, x); }
INLINE vf vf_min(vf bound, vf x) { return X86(min_ps)(bound, x); }
INLINE vf vf_sqrt(vf x) { return X86(sqrt_ps)(x); }
INLINE vi vi_round(vf x) { return (vi)X86(cvtps_epi32)(x); }
INLINE void stream_fence(void) { _mm_sfence(); }

INLINE vi vi_load_u8(const void *from) { return (vi)X86(cvtepu8_epi32)(load_quarter(from)); }
INLINE vi vi_load_s8(const void *from) { return (vi)X86(cvtepi8_epi32)(load_quarter(from)); }
INLINE vi vi_load_u16(const void *from) { return (vi)X86(cvtepu16_epi32)(load_half(from)); }
INLINE vh vh_load_u8(const void *from) { return (vh)X86(cvtepu8_epi16)(load_half(from)); }
INLINE vh vh_load_s8(const void *from) { return (vh)X86(cvtepi8_epi16)(load_half(from)); }

#define SIMD_HAS_LOAD_HALVES
INLINE vi vi_load_halves(const char *from) {
    const char *high = from + VEC_BYTES / 2;
#if VEC_BYTES == 64
    return (vi)_mm512_inserti64x4(_mm512_castsi256_si512(load_half(from)), load_half(high), 1);
#elif VEC_BYTES == 32
    return (vi)_mm256_inserti128_si256(_mm256_castsi128_si256(load_half(from)), load_half(high), 1);
#else
    return (vi)_mm_unpacklo_epi64(load_half(from), load_half(high));
#endif
}

#if defined(DNNB_AVX512_VNNI)
#define SIMD_HAS_DOT_8
INLINE vi vi_dot_s16(vi sum, vi a, vi b) { return (vi)X86(dpwssd_epi32)((vx)sum, (vx)a, (vx)b); }
INLINE vi vi_dot_8(vi sum, vi a, vi b) { return (vi)X86(dpbusd_epi32)((vx)sum, (vx)a, (vx)b); }
#elif defined(DNNB_AVX_VNNI)
#define SIMD_HAS_DOT_8
INLINE vi vi_dot_s16(vi s, vi a, vi b) { return (vi)X86(dpwssd_avx_epi32)((vx)s, (vx)a, (vx)b); }
INLINE vi vi_dot_8(vi sum, vi a, vi b) { return (vi)X86(dpbusd_avx_epi32)((vx)sum, (vx)a, (vx)b); }
#else
INLINE vi vi_dot_s16(vi sum, vi a, vi b) { return vi_add(sum, (vi)X86(madd_epi16)((vx)a, (vx)b)); }
#endif

INLINE vi vi_dot_8_saturating(vi sum, vi data, vi weights) {
    const vx pairs = X86(maddubs_epi16)((vx)data, (vx)weights);
    return vi_add(sum, (vi)X86(madd_epi16)(pairs, X86(set1_epi16)(1)));
}

/* Unpacking works within 16 bytes, so each part first gets the words that it will spread. */
#define SIMD_HAS_ZIP_8
INLINE vx for_unpacking(vi v) {
#if VEC_BYTES == 64
    const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return _mm512_permutexvar_epi32((vx)order, (vx)v);
#elif VEC_BYTES == 32
    const vi order = {0, 2, 4, 6, 1, 3, 5, 7};
    return _mm256_permutevar8x32_epi32((vx)v, (vx)order);
#else
    return (vx)v;
#endif
}

INLINE void vi_zip_8(vi words[4], vi first, vi second, vi third, vi fourth) {
    const vx a = for_unpacking(first), b = for_unpacking(second), c = for_unpacking(third),
             d = for_unpacking(fourth);
    const vx low = X86(unpacklo_epi8)(a, b), low_back = X86(unpacklo_epi8)(c, d);
    const vx high = X86(unpackhi_epi8)(a, b), high_back = X86(unpackhi_epi8)(c, d);
    words[0] = (vi)X86(unpacklo_epi16)(low, low_back);
    words[1] = (vi)X86(unpackhi_epi16)(low, low_back);
    words[2] = (vi)X86(unpacklo_epi16)(high, high_back);
    words[3] = (vi)X86(unpackhi_epi16)(high, high_back);
}

/* Packing saturates to the range of u8, so any other is shifted to begin where that does. */
#define SIMD_HAS_PACK_8
INLINE vi vi_pack_8(const vi words[4], byte_range range) {
    const vx front = X86(packs_epi32)((vx)words[0], (vx)words[1]);
    const vx back = X86(packs_epi32)((vx)words[2], (vx)words[3]);
    vx bytes;
    if (range.low == 0 && range.high == UINT8_MAX) {
        bytes = X86(packus_epi16)(front, back);
    } else {
        const vx low = X86(set1_epi16)((int16_t)range.low);
        bytes = X86(packus_epi16)(X86(subs_epi16)(front, low), X86(subs_epi16)(back, low));
        bytes = X86(min_epu8)(bytes, X86(set1_epi8)((char)(range.high - range.low)));
        bytes = (vx)((vb)bytes + (uint8_t)range.low);
    }
#if VEC_BYTES == 32
    const vi order = {0, 4, 1, 5, 2, 6, 3, 7};
    return (vi)_mm256_permutevar8x32_epi32(bytes, (vx)order);
#else
    return (vi)for_unpacking((vi)bytes); /* It is its own inverse. */
#endif
}

#define SIMD_HAS_LOOKUP
INLINE vi vb_add_lookup(vi sum, vi table, vi indices) {
    return (vi)((vb)sum + (vb)X86(shuffle_epi8)((vx)table, (vx)indices));
}

/* From intrinsics, compilers move a multiply-add's result to whichever register is free. With
 * twelve sums in sixteen registers, putting them back at the end of the loop spills. These keep
 * each sum where it is. Under emulation the intrinsics stand in. */
#ifndef DNNB_EMULATED
#define SIMD_HAS_IN_PLACE

INLINE vf vf_fma_in_place(vf sum, vf a, vf b) {
#if VEC_BYTES == 16
    __asm__("mulps %2, %1\n\taddps %1, %0" : "+x"(sum), "+&x"(a) : "x"(b));
#else
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#endif
    return sum;
}

INLINE vi vi_dot_s16_in_place(vi sum, vi a, vi b) {
#if VEC_BYTES == 16
    __asm__("pmaddwd %2, %1\n\tpaddd %1, %0" : "+x"(sum), "+&x"(a) : "x"(b));
#elif defined(DNNB_AVX512_VNNI)
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(SIMD_HAS_DOT_8)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    vi product;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(product)
            : "v"(a), "v"(b));
#endif
    return sum;
}

/* With 16 registers, none is left for the ones. */
static const int16_t ONES[16]
    __attribute__((aligned(32), unused)) = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};

INLINE vi vi_dot_8_saturating_in_place(vi sum, vi data, vi weights) {
#if VEC_BYTES == 16
    __asm__("pmaddubsw %2, %1\n\tpmaddwd %3, %1\n\tpaddd %1, %0"
            : "+x"(sum), "+&x"(data)
            : "x"(weights), "m"(ONES));
#else
    vi pairs;
    __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(pairs)
#if VEC_BYTES == 32
            : "v"(data), "v"(weights), "m"(ONES));
#else
            : "v"(data), "v"(weights), "v"(_mm512_set1_epi16(1)));
#endif
#endif
    return sum;
}

#ifdef SIMD_HAS_DOT_8
#define SIMD_HAS_DOT_8_IN_PLACE
INLINE vi vi_dot_8_in_place(vi sum, vi data, vi weights) {
#ifdef DNNB_AVX512_VNNI
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(data), "v"(weights));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(data), "x"(weights));
#endif
    return sum;
}
#endif

INLINE vi vb_add_lookup_in_place(vi sum, vi table, vi indices) {
#if VEC_BYTES == 16
    __asm__("pshufb %2, %1\n\tpaddb %1, %0" : "+x"(sum), "+&x"(table) : "x"(indices));
#else
    vi entries;
    __asm__("vpshufb %3, %2, %1\n\tvpaddb %1, %0, %0"
            : "+v"(sum), "=&v"(entries)
            : "v"(table), "v"(indices));
#endif
    return sum;
}

#if VEC_BYTES == 32
#define SIMD_HAS_TWICE
/* One word against two vectors of weights. Zen spreads two products followed by two additions over
 * its pipes better than when they take turns. */
#define TWICE(product_instruction, addition)                                                       \
    vi product;                                                                                    \
    __asm__ volatile(product_instruction " %4, %3, %2\n\t" product_instruction                     \
                                         " %5, %3, %3\n\t" addition " %2, %0, %0\n\t" addition     \
                                         " %3, %1, %1"                                             \
                     : "+x"(sums[0]), "+x"(sums[1]), "=&x"(product), "+&x"(a)                      \
                     : "x"(b[0]), "x"(b[1]))

INLINE void vi_dot_s16_twice(vi *sums, vi a, const vi *b) { TWICE("vpmaddwd", "vpaddd"); }
INLINE void vb_add_lookup_twice(vi *sums, vi a, const vi *b) { TWICE("vpshufb", "vpaddb"); }
#undef TWICE

INLINE void vi_dot_8_saturating_twice(vi *sums, vi a, const vi *b) {
    vi pairs;
    __asm__ volatile("vpmaddubsw %4, %3, %2\n\tvpmaddubsw %5, %3, %3\n\t"
                     "vpmaddwd %6, %2, %2\n\tvpmaddwd %6, %3, %3\n\t"
                     "vpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
                     : "+x"(sums[0]), "+x"(sums[1]), "=&x"(pairs), "+&x"(a)
                     : "x"(b[0]), "x"(b[1]), "m"(ONES));
}
#endif
#else
INLINE vi vi_dot_8_saturating_in_place(vi sum, vi data, vi weights) {
    return vi_dot_8_saturating(sum, data, weights);
}
#endif

#endif
