/* The types of 8 and 4 bits that no instruction multiplies, to and from f32. */
#ifndef DNNB_SIMD_NARROW_H
#define DNNB_SIMD_NARROW_H

#include "simd/convert.h"

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, NIBBLE = 0xf };

/* `overflow` is the code of what is too large: infinity, NaN, or the largest number. */
typedef struct {
    int sign_bit, mantissa_bits, bias, overflow;
} minifloat;

INLINE minifloat format_of(dnnb_type type) {
    switch (type) {
    case DNNB_F8_E5M2:
        return (minifloat){7, 2, 15, 0x7c};
    case DNNB_F8_E4M3:
        return (minifloat){7, 3, 7, 0x7f};
    default:
        return (minifloat){3, 1, 1, 0x7};
    }
}

INLINE bool is_minifloat(dnnb_type type) {
    return type == DNNB_F8_E5M2 || type == DNNB_F8_E4M3 || type == DNNB_F4_E2M1;
}

INLINE bool has_nibbles(dnnb_type type) {
    return type == DNNB_F4_E2M1 || type == DNNB_S4 || type == DNNB_U4;
}

INLINE bool is_integer_type(dnnb_type type) { return !is_float_type(type) && !is_minifloat(type); }

/* Of the element with this number, which must be even for nibbles. */
INLINE int64_t byte_offset(dnnb_type type, int64_t element) {
    return has_nibbles(type)    ? element >> 1
           : is_minifloat(type) ? element
                                : element * type_bytes(type);
}

INLINE vf two_to_the(int exponent) {
    return (vf)vi_splat((exponent + F32_BIAS) << F32_MANTISSA_BITS);
}

INLINE vf decode_minifloat(dnnb_type type, vi codes) {
    const minifloat f = format_of(type);
    const vi size = codes & ((1 << f.sign_bit) - 1);
    vi bits = (size << (F32_MANTISSA_BITS - f.mantissa_bits)) +
              ((F32_BIAS - f.bias) << F32_MANTISSA_BITS);
    if (type != DNNB_F4_E2M1)
        bits |= (size >= f.overflow) & F32_INFINITY;
    const vf subnormal = vf_from_int(size) * two_to_the(1 - f.bias - f.mantissa_bits);
    return vf_with_sign_of(vf_select(size < 1 << f.mantissa_bits, subnormal, (vf)bits),
                           (vf)((vu)codes << (31 - f.sign_bit)));
}

/* To nearest, ties to even. */
INLINE vi encode_minifloat(dnnb_type type, vf v) {
    const minifloat f = format_of(type);
    const int dropped = F32_MANTISSA_BITS - f.mantissa_bits;
    const vf size = vf_abs(v);
    const vu bits = (vu)size - (uint32_t)((F32_BIAS - f.bias) << F32_MANTISSA_BITS);
    const vi normal =
        (vi)((bits + ((1U << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped);
    /* The last place of this number is the smallest subnormal, so the addition does the rounding.
     */
    const vf push = two_to_the(dropped + 1 - f.bias);
    vi code = vi_select(size < two_to_the(1 - f.bias), (vi)(size + push) - (vi)push, normal);
    code = vi_select(code > f.overflow, vi_splat(f.overflow), code);
    code = vi_select(v != v, vi_splat((1 << f.sign_bit) - 1), code);
    return code | (vi)((vu)v >> 31 << f.sign_bit);
}

INLINE vi load_nibbles(const char *from, int64_t lanes) {
    uint64_t packed = 0;
    if (lanes == LANES)
        memcpy(&packed, from, LANES / 2);
    else
        for (int64_t i = 0; 2 * i < lanes; i++)
            packed |= (uint64_t)(uint8_t)from[i] << 8 * i;
    const vi lane = vi_lane_numbers();
    const vi words =
        vi_select(lane < 8, vi_splat((int32_t)packed), vi_splat((int32_t)(packed >> 32)));
    const vi codes = (vi)((vu)words >> (vu)(lane % 8 * 4)) & NIBBLE;
    return lanes == LANES ? codes : codes & (lane < (int32_t)lanes);
}

/* load_widened for every type of number. */
INLINE vi load_any(dnnb_type type, const char *from, int64_t lanes) {
    if (!has_nibbles(type) && !is_minifloat(type))
        return load_widened(type, from, lanes);
    const vi codes =
        has_nibbles(type) ? load_nibbles(from, lanes) : load_widened(DNNB_U8, from, lanes);
    return is_minifloat(type) ? (vi)decode_minifloat(type, codes)
           : type == DNNB_S4  ? (codes ^ 8) - 8
                              : codes;
}

INLINE vf vf_load_any(dnnb_type type, const char *from, int64_t lanes) {
    const vi wide = load_any(type, from, lanes);
    return is_integer_type(type) ? vf_from_int(wide) : (vf)wide;
}

INLINE vi narrow_codes(dnnb_type type, vf v) {
    if (is_minifloat(type))
        return encode_minifloat(type, v);
    const float lowest = type == DNNB_S4 ? -8 : 0;
    return vi_round(vf_clamp(v, vf_splat(lowest), vf_splat(lowest + NIBBLE))) & NIBBLE;
}

/* After an odd number of nibbles, the rest of the last byte is zero. */
INLINE void vf_store_any(dnnb_type type, char *to, vf v, int64_t lanes) {
    if (!has_nibbles(type) && !is_minifloat(type)) {
        vf_store_as(type, to, v, lanes);
        return;
    }
    const vi codes = narrow_codes(type, v) & (vi_lane_numbers() < (int32_t)lanes);
    if (!has_nibbles(type)) {
        store_narrowed(DNNB_U8, to, codes, lanes);
        return;
    }
    /* Each round joins neighbours, until the first lane of eight holds all their nibbles. */
    vu packed = (vu)codes;
    UNROLL
    for (int distance = 1; distance < 8; distance *= 2)
        if (distance < LANES)
            packed |= (vu)vi_exchange((vi)packed, distance) << 4 * distance;
    const uint32_t words[2] = {packed[0], packed[8 % LANES]};
    memcpy(to, words, (size_t)(lanes + 1) / 2);
}

#endif
