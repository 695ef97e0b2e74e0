/* The SIMD operations in plain C. This file defines what each one means; the other ISAs' headers
 * are tested against it. */
#ifndef DNNB_SIMD_PORTABLE_H
#define DNNB_SIMD_PORTABLE_H

#ifndef VEC_BYTES
#define VEC_BYTES 16
#endif

#include "simd/types.h"

/* a * b + c, fused where the ISA can. */
INLINE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }

/* A NaN in `x` passes through. `bound` is never NaN. */
INLINE vf vf_max(vf bound, vf x) {
    const vi use_bound = bound > x;
    return (vf)((use_bound & (vi)bound) | (~use_bound & (vi)x));
}

INLINE vf vf_min(vf bound, vf x) {
    const vi use_bound = bound < x;
    return (vf)((use_bound & (vi)bound) | (~use_bound & (vi)x));
}

INLINE vf vf_sqrt(vf x) {
    for (int i = 0; i < LANES; i++)
        x[i] = __builtin_sqrtf(x[i]);
    return x;
}

/* To nearest, ties to even. The result is unspecified outside the range of int32_t. */
INLINE vi vi_round(vf x) {
    const vi magnitude = (vi)x & INT32_MAX;
    /* Adding 2^23 pushes the fraction out of the mantissa. Larger numbers have none. */
    const vi two_to_23 = (vi){0} + 0x4b000000;
    const vf push = (vf)((two_to_23 | ((vi)x & INT32_MIN)) & (magnitude < two_to_23));
    return __builtin_convertvector((x + push) - push, vi);
}

/* The first `lanes` lanes, 1 to LANES. No other byte is touched; other lanes load as zero.
 * vi_store_n, in simd.h, is its inverse. */
INLINE vi vi_load_n(const void *from, int64_t lanes) {
    int32_t words[LANES] = {0};
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i < lanes)
            memcpy(&words[i], (const char *)from + 4 * i, 4);
    vi v;
    memcpy(&v, words, sizeof v);
    return v;
}

/* A store that may bypass the caches. `to` is aligned; stream_fence() must follow the last one. */
INLINE void vi_stream(void *to, vi v) { memcpy(to, &v, sizeof v); }

INLINE void stream_fence(void) {}

typedef uint8_t quarter_u8 __attribute__((vector_size(LANES)));
typedef int8_t quarter_s8 __attribute__((vector_size(LANES)));
typedef uint8_t half_u8 __attribute__((vector_size(2 * LANES)));
typedef int8_t half_s8 __attribute__((vector_size(2 * LANES)));
typedef uint16_t half_u16 __attribute__((vector_size(2 * LANES)));

/* LANES narrow integers, each widened to 32 bits. */
INLINE vi vi_load_u8(const void *from) {
    quarter_u8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vi);
}

INLINE vi vi_load_s8(const void *from) {
    quarter_s8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vi);
}

INLINE vi vi_load_u16(const void *from) {
    half_u16 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vi);
}

/* 2 * LANES bytes, each widened to 16 bits. */
INLINE vh vh_load_u8(const void *from) {
    half_u8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vh);
}

INLINE vh vh_load_s8(const void *from) {
    half_s8 narrow;
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vh);
}

/* The low 8 or 16 bits of each lane. */
INLINE void vi_store_8(void *to, vi v) {
    const quarter_u8 narrow = __builtin_convertvector(v, quarter_u8);
    memcpy(to, &narrow, sizeof narrow);
}

INLINE void vi_store_16(void *to, vi v) {
    const half_u16 narrow = __builtin_convertvector(v, half_u16);
    memcpy(to, &narrow, sizeof narrow);
}

/* Adds to each lane the dot product of its two signed 16-bit halves, modulo 2^32. */
INLINE vi vi_dot_s16(vi sum, vi a, vi b) {
    const vi a_low = (vi)((vu)a << 16) >> 16, b_low = (vi)((vu)b << 16) >> 16;
    return vi_add(sum, vi_add(a_low * b_low, (a >> 16) * (b >> 16)));
}

/* Adds to each lane the number of its set bits. */
#define SIMD_HAS_COUNT_BITS
INLINE vi vi_count_bits(vi sum, vi bits) {
    vu n = (vu)bits;
    n -= (n >> 1) & 0x55555555;
    n = (n & 0x33333333) + ((n >> 2) & 0x33333333);
    n = (n + (n >> 4)) & 0x0f0f0f0f;
    n += n >> 8;
    return vi_add(sum, (vi)((n + (n >> 16)) & 0x3f));
}

/* The same 16 bytes in every 16-byte part of a vector. */
#define SIMD_HAS_LOOKUP
INLINE vi vb_load_table(const void *from) {
    vb table = {0};
    for (int i = 0; i < VEC_BYTES; i++)
        table[i] = ((const uint8_t *)from)[i % 16];
    return (vi)table;
}

/* Adds to each byte the table's entry for that byte's index, which is below 16. */
INLINE vi vb_add_lookup(vi sum, vi table, vi indices) {
    vb bytes = (vb)sum;
    for (int i = 0; i < VEC_BYTES; i++)
        bytes[i] += ((vb)table)[((vb)indices)[i]];
    return (vi)bytes;
}

/* a0 b0 a1 b1 ..., from the lower or upper halves. */
INLINE vi vi_zip_low(vi a, vi b) {
    vi zipped = a;
    for (int i = 0; i < LANES; i++)
        zipped[i] = i % 2 ? b[i / 2] : a[i / 2];
    return zipped;
}

INLINE vi vi_zip_high(vi a, vi b) {
    vi zipped = a;
    for (int i = 0; i < LANES; i++)
        zipped[i] = i % 2 ? b[(LANES + i) / 2] : a[(LANES + i) / 2];
    return zipped;
}

/* Bit i says whether lane i of a comparison's result is true. */
INLINE uint32_t vi_mask_bits(vi mask) {
    uint32_t bits = 0;
    for (int i = 0; i < LANES; i++)
        bits |= ((uint32_t)mask[i] & 1U) << i;
    return bits;
}

#endif
