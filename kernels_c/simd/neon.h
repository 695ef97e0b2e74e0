/* AArch64 Advanced SIMD, optionally with dot products. portable.h says what each operation means.
 */
#ifndef DNNB_SIMD_NEON_H
#define DNNB_SIMD_NEON_H

#include <arm_neon.h>

#define VEC_BYTES 16

#include "simd/types.h"

INLINE uint32x2_t load_32_bits(const void *from) { return vdup_n_u32((uint32_t)load_word(from)); }
INLINE uint32x2_t load_64_bits(const void *from) { return (uint32x2_t)vld1_u8(from); }

INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vf_max(vf bound, vf x) { return vmaxq_f32(bound, x); }
INLINE vf vf_min(vf bound, vf x) { return vminq_f32(bound, x); }
INLINE vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
INLINE vi vi_round(vf x) { return vcvtnq_s32_f32(x); }

INLINE vi vi_load_n(const void *from, int64_t lanes) {
    const char *upper = (const char *)from + 8;
    const uint32x2_t none = vdup_n_u32(0);
    if (lanes == 1)
        return (vi)vcombine_u32(vzip1_u32(load_32_bits(from), none), none);
    if (lanes == 2)
        return (vi)vcombine_u32(load_64_bits(from), none);
    return (vi)vcombine_u32(load_64_bits(from), lanes == 3 ? vzip1_u32(load_32_bits(upper), none)
                                                           : load_64_bits(upper));
}

/* Arm's cores notice a run of whole-line writes and stop allocating by themselves. */
INLINE void vi_stream(void *to, vi v) { vst1q_s32(to, v); }
INLINE void stream_fence(void) {}

INLINE vi vi_load_u8(const void *from) {
    return (vi)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)load_32_bits(from))));
}

INLINE vi vi_load_s8(const void *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8((int8x8_t)load_32_bits(from))));
}

INLINE vi vi_load_u16(const void *from) { return (vi)vmovl_u16((uint16x4_t)load_64_bits(from)); }
INLINE vh vh_load_u8(const void *from) { return vmovl_u8(vld1_u8(from)); }
INLINE vh vh_load_s8(const void *from) { return (vh)vmovl_s8(vld1_s8(from)); }

INLINE void vi_store_8(void *to, vi v) {
    const int16x8_t halves = vuzp1q_s16((int16x8_t)v, (int16x8_t)v);
    const int32_t low_bytes = vget_lane_s32((int32x2_t)vmovn_s16(halves), 0);
    memcpy(to, &low_bytes, sizeof low_bytes);
}

INLINE void vi_store_16(void *to, vi v) { vst1_u8(to, (uint8x8_t)vmovn_s32(v)); }

/* In a tile each operand meets several others, and the compiler shares its shuffle among them. */
INLINE int16x8_t even_then_odd(vi pairs) {
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (int16x8_t)vqtbl1q_u8((uint8x16_t)pairs, order);
}

INLINE vi vi_dot_s16(vi sum, vi a, vi b) {
    const int16x8_t left = even_then_odd(a), right = even_then_odd(b);
    return vmlal_high_s16(vmlal_s16(sum, vget_low_s16(left), vget_low_s16(right)), left, right);
}

#ifdef DNNB_DOTPROD
#define SIMD_HAS_DOT_8
#define SIMD_DOT_8_IS_SIGNED
INLINE vi vi_dot_8(vi sum, vi data, vi weights) {
    return vdotq_s32(sum, (int8x16_t)data, (int8x16_t)weights);
}
#endif

#ifdef DNNB_NEON_BF16
INLINE vf vf_dot_bf16(vf sum, vi a, vi b) {
    return vbfdotq_f32(sum, (bfloat16x8_t)a, (bfloat16x8_t)b);
}
#endif

#define SIMD_HAS_F16
INLINE vf vf_load_f16(const void *from) { return vcvt_f32_f16((float16x4_t)load_64_bits(from)); }
INLINE void vf_store_f16(void *to, vf v) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(v)); }

#define SIMD_HAS_COUNT_BITS
INLINE vi vi_count_bits(vi sum, vi bits) {
    const uint8x16_t counts = vcntq_u8((uint8x16_t)bits);
#ifdef DNNB_DOTPROD
    return (vi)vdotq_u32((vu)sum, counts, vdupq_n_u8(1));
#else
    return (vi)vpadalq_u16((vu)sum, vpaddlq_u8(counts));
#endif
}

#define SIMD_HAS_PACK_8
INLINE vi vi_pack_8(const vi words[4], byte_range range) {
    const int16x8_t low = vdupq_n_s16((int16_t)range.low), high = vdupq_n_s16((int16_t)range.high);
    const int16x8_t front = vqmovn_high_s32(vqmovn_s32(words[0]), words[1]);
    const int16x8_t back = vqmovn_high_s32(vqmovn_s32(words[2]), words[3]);
    return (vi)vuzp1q_u8((uint8x16_t)vminq_s16(vmaxq_s16(front, low), high),
                         (uint8x16_t)vminq_s16(vmaxq_s16(back, low), high));
}

#define SIMD_HAS_ZIP_8
INLINE void vi_zip_8(vi words[4], vi first, vi second, vi third, vi fourth) {
    const uint8x16x2_t front = vzipq_u8((uint8x16_t)first, (uint8x16_t)second);
    const uint8x16x2_t back = vzipq_u8((uint8x16_t)third, (uint8x16_t)fourth);
    UNROLL
    for (int half = 0; half < 2; half++) {
        words[2 * half] = (vi)vzip1q_u16((uint16x8_t)front.val[half], (uint16x8_t)back.val[half]);
        words[2 * half + 1] =
            (vi)vzip2q_u16((uint16x8_t)front.val[half], (uint16x8_t)back.val[half]);
    }
}

INLINE vi vi_zip_low(vi a, vi b) { return vzip1q_s32(a, b); }
INLINE vi vi_zip_high(vi a, vi b) { return vzip2q_s32(a, b); }
INLINE uint32_t vi_mask_bits(vi mask) { return vaddvq_u32((vu)mask & (vu){1, 2, 4, 8}); }

#endif
