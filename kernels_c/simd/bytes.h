/* Operations on single bytes, for weights of a few bits. */
#ifndef DNNB_SIMD_BYTES_H
#define DNNB_SIMD_BYTES_H

#include "simd/convert.h"

typedef int8_t vs __attribute__((vector_size(VEC_BYTES)));
typedef int16_t vsh __attribute__((vector_size(VEC_BYTES)));

/* Each byte becomes the entry of a table of 16 that it numbers. */
INLINE vi vb_lookup(const void *table, vi indices) {
#ifdef SIMD_HAS_LOOKUP
    return vb_add_lookup(vi_splat(0), vb_load_table(table), indices);
#else
    return (vi)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)indices);
#endif
}

/* Each 16-bit lane gets the sum of two products of an unsigned and a signed byte, which must fit.
 */
INLINE vh vh_multiply_pairs(vi codes, vi data) {
#if defined(X86)
    return (vh)X86(maddubs_epi16)((vx)codes, (vx)data);
#elif defined(DNNB_SIMD_NEON_H)
    /* Both count as signed here, which is the same for codes below 128. */
    const int8x16_t a = (int8x16_t)codes, b = (int8x16_t)data;
    return (vh)vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
#else
    const vh even = (vh)((vsh)((vh)data << 8) >> 8), odd = (vh)((vsh)data >> 8);
    return ((vh)codes & UINT8_MAX) * even + ((vh)codes >> 8) * odd;
#endif
}

/* Likewise for two signed bytes. The data must not be -128. */
INLINE vh vh_multiply_signed_pairs(vi codes, vi data) {
#if defined(DNNB_SIMD_NEON_H)
    return vh_multiply_pairs(codes, data);
#elif defined(X86) && VEC_BYTES < 64
    return vh_multiply_pairs((vi)X86(abs_epi8)((vx)codes), (vi)X86(sign_epi8)((vx)data, (vx)codes));
#else
    const vb is_negative = (vb)((vs)codes < 0);
    return vh_multiply_pairs((vi)(((vb)codes ^ is_negative) - is_negative),
                             (vi)(((vb)data ^ is_negative) - is_negative));
#endif
}

/* Adds to each lane its two signed halves. */
INLINE vi vi_add_halves(vi sum, vh halves) {
#ifdef DNNB_SIMD_NEON_H
    return vpadalq_s16(sum, (int16x8_t)halves);
#else
    return vi_dot_s16(sum, (vi)halves, vi_splat(0x10001));
#endif
}

#endif
