/* Loads and stores of any storage type, as vectors of f32 or s32, with tails. */
#ifndef DNNB_SIMD_CONVERT_H
#define DNNB_SIMD_CONVERT_H

#include "simd/simd.h"

#ifndef SIMD_HAS_F16
enum { F16_SHIFT = 13, F16_REBIAS = (127 - 15) << 23, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00 };

INLINE vf vf_load_f16(const void *from) {
    const vi half = vi_load_u16(from), magnitude = half & 0x7fff;
    const vi special = magnitude >= F16_INFINITY;
    const vi normal = (magnitude << F16_SHIFT) + F16_REBIAS + (special & F16_REBIAS);
    const vf subnormal = vf_from_int(magnitude) * 0x1p-24F;
    return vf_with_sign_of(vf_select(magnitude < 0x400, subnormal, (vf)normal),
                           (vf)((vu)half << 16));
}

INLINE void vf_store_f16(void *to, vf v) {
    const vf size = vf_abs(v);
    const vu bits = (vu)size;
    const vi normal = (vi)((bits - F16_REBIAS + 0xfff + ((bits >> F16_SHIFT) & 1)) >> F16_SHIFT);
    /* One unit in the last place of 0.5 is the smallest f16, so the addition does the rounding. */
    const vi subnormal = (vi)(size + 0.5F) - (vi)vf_splat(0.5F);
    vi half = vi_select(size < 0x1p-14F, subnormal, normal);
    half = vi_select(size >= 0x1p16F, vi_splat(F16_INFINITY), half);
    half = vi_select(v != v, vi_splat(F16_NAN), half);
    vi_store_16(to, half | (vi)(((vu)v >> 16) & 0x8000));
}
#endif

INLINE vi bf16_bits(vf v) {
    const vu bits = (vu)v;
    const vu nearest_even = bits + 0x7fff + ((bits >> 16) & 1);
    return (vi)((vu)vi_select(v != v, (vi)(bits | 0x400000), (vi)nearest_even) >> 16);
}

#ifdef SIMD_HAS_MASKS
enum { HAS_MASKS = true };
#else
enum { HAS_MASKS = false };

/* Fewer than eight bytes, from loads that overlap. */
INLINE uint64_t load_short(const char *from, int64_t bytes) {
    const uint8_t *each = (const uint8_t *)from;
    if (bytes >= 4) {
        uint32_t first, last;
        memcpy(&first, from, sizeof first);
        memcpy(&last, from + bytes - 4, sizeof last);
        return first | (uint64_t)last << (bytes - 4) * 8;
    }
    if (bytes <= 0)
        return 0;
    return each[0] | (uint64_t)each[bytes / 2] << bytes / 2 * 8 |
           (uint64_t)each[bytes - 1] << (bytes - 1) * 8;
}

/* `tail` is half a vector. It is put together in registers: a load of several stores would wait
 * until they reach the cache. */
INLINE void load_tail(char *tail, const void *from, int64_t bytes) {
    enum { WORD = sizeof(uint64_t), WORDS = VEC_BYTES / 2 / WORD };
    const int64_t whole = WORDS > 1 ? bytes / WORD : 0;
    const uint64_t rest = load_short((const char *)from + whole * WORD, bytes - whole * WORD);
    uint64_t words __attribute__((vector_size(VEC_BYTES / 2))) = {0};
    UNROLL
    for (int i = 0; i < WORDS; i++) {
        uint64_t word = i == whole ? rest : 0;
        if (i < WORDS - 1 && i < whole)
            memcpy(&word, (const char *)from + i * WORD, WORD);
        words[i] = word;
    }
    memcpy(tail, &words, sizeof words);
}

/* One vector's narrow elements take `size` bytes of `tail`. */
INLINE void store_tail(void *to, const char *tail, int64_t size, int64_t bytes) {
    char *at = to;
    UNROLL
    for (int piece = VEC_BYTES / 4; piece > 0; piece /= 2)
        if (piece < size && (bytes & piece)) {
            memcpy(at, tail, (size_t)piece);
            at += piece;
            tail += piece;
        }
}
#endif

/* The bits of a float type as f32, or the value of an integer type as s32. */
INLINE vi load_widened(dnnb_type type, const void *from, int64_t lanes) {
    if (type_bytes(type) == 4)
        return lanes == LANES ? vi_load(from) : vi_load_n(from, lanes);
    char tail[VEC_BYTES / 2];
    if (lanes < LANES) {
        load_tail(tail, from, lanes * type_bytes(type));
        from = tail;
    }
    switch (type) {
    case DNNB_BF16:
        return (vi)((vu)vi_load_u16(from) << 16);
    case DNNB_F16:
        return (vi)vf_load_f16(from);
    case DNNB_S16:
        return (vi)((vu)vi_load_u16(from) << 16) >> 16;
    case DNNB_S8:
        return vi_load_s8(from);
    default:
        return vi_load_u8(from);
    }
}

/* The inverse of load_widened. Floats round to nearest even; integers keep their low bits. A build
 * with DNNB_MAY_FLUSH_BF16 lets a subnormal bf16 become zero, as the instruction for it does. */
INLINE void store_narrowed(dnnb_type type, void *to, vi v, int64_t lanes) {
    if (type_bytes(type) == 4) {
        if (lanes == LANES)
            vi_store(to, v);
        else
            vi_store_n(to, v, lanes);
        return;
    }
    char tail[VEC_BYTES / 2];
    void *whole = lanes < LANES ? tail : to;
    if (type == DNNB_F16)
        vf_store_f16(whole, (vf)v);
#if defined(SIMD_HAS_DOT_BF16) && defined(DNNB_MAY_FLUSH_BF16)
    else if (type == DNNB_BF16)
        vf_store_bf16(whole, (vf)v);
#endif
    else if (type_bytes(type) == 2)
        vi_store_16(whole, type == DNNB_BF16 ? bf16_bits((vf)v) : v);
    else
        vi_store_8(whole, v);
    if (lanes < LANES)
        store_tail(to, tail, LANES * type_bytes(type), lanes * type_bytes(type));
}

INLINE vi round_saturated(dnnb_type type, vf v) {
    switch (type) {
    case DNNB_U8:
        return vi_round(vf_clamp(v, vf_splat(0), vf_splat(UINT8_MAX)));
    case DNNB_S8:
        return vi_round(vf_clamp(v, vf_splat(INT8_MIN), vf_splat(INT8_MAX)));
    case DNNB_S16:
        return vi_round(vf_clamp(v, vf_splat(INT16_MIN), vf_splat(INT16_MAX)));
    default:
        return vi_select(v >= 0x1p31F, vi_splat(INT32_MAX),
                         vi_round(vf_max(vf_splat(-0x1p31F), v)));
    }
}

INLINE vf vf_load_as(dnnb_type type, const void *from, int64_t lanes) {
    const vi wide = load_widened(type, from, lanes);
    return is_float_type(type) ? (vf)wide : vf_from_int(wide);
}

/* f32 avoids the masked load, which is very slow where it overhangs an unmapped page. */
INLINE vf vf_broadcast_as(dnnb_type type, const void *from) {
    return type == DNNB_F32 ? vf_broadcast(from) : vf_splat(vf_load_as(type, from, 1)[0]);
}

INLINE void vf_store_as(dnnb_type type, void *to, vf v, int64_t lanes) {
    store_narrowed(type, to, is_float_type(type) ? (vi)v : round_saturated(type, v), lanes);
}

#endif
