/* Arm's matrix instructions: a 2 x 2 block of sums from two rows and two columns of 8 bytes each.
 */
#ifndef DNNB_SIMD_MMLA_H
#define DNNB_SIMD_MMLA_H

#include "simd/simd.h"

enum { MMLA_BYTES = 8 };

/* The sums lie as row 0 with columns 0 and 1, and then row 1. */
INLINE vi mmla(vi sums, vi rows, vi columns) {
#if defined(DNNB_ARITHMETIC_BF16)
    return (vi)vbfmmlaq_f32((vf)sums, (bfloat16x8_t)rows, (bfloat16x8_t)columns);
#elif defined(DNNB_SIGNED_SOURCE)
    return vmmlaq_s32(sums, (int8x16_t)rows, (int8x16_t)columns);
#else
    return vusmmlaq_s32(sums, (uint8x16_t)rows, (int8x16_t)columns);
#endif
}

INLINE vi low_halves(vi a, vi b) { return (vi)vzip1q_s64((int64x2_t)a, (int64x2_t)b); }
INLINE vi high_halves(vi a, vi b) { return (vi)vzip2q_s64((int64x2_t)a, (int64x2_t)b); }

INLINE vi load_halves(const void *low, const void *high) {
    return (vi)vcombine_u8(vld1_u8(low), vld1_u8(high));
}

#endif
