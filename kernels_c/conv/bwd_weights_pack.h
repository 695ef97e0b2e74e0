/* Packs a block of an operand of the weights' gradient: a word for each step and channel. */
#ifndef DNNB_BWD_WEIGHTS_PACK_H
#define DNNB_BWD_WEIGHTS_PACK_H

#include "conv/bwd_weights_api.h"
#include "simd/convert.h"
#include "ukernel/arithmetic.h"

typedef struct {
    const char *from;
    const int64_t *pixels, *pair_masks;
    int64_t count;
    char *to;
    int64_t row_bytes;
} packing;

#ifdef DNNB_ARITHMETIC_BF16
enum { PIXELS_PER_STEP = 2 };

INLINE vi load_pair(const char *from, const packing *p, int64_t step, int64_t lanes) {
    const vu first = (vu)load_widened(DNNB_BF16, from + p->pixels[2 * step], lanes);
    const vi second = load_widened(DNNB_BF16, from + p->pixels[2 * step + 1], lanes);
    return (vi)(first >> 16) | (second & (int32_t)p->pair_masks[step]);
}

static void pack(dnnb_type type, packing p, const bwd_weights_piece *piece,
                 const bwd_weights_piece *end) {
    (void)type;
    for (; piece < end; piece++) {
        const char *from = p.from + piece->offset;
        char *to = p.to + piece->lane * WORD_BYTES;
        const int64_t lanes = piece->lanes;
        if (lanes == LANES && piece + 1 < end && piece[1].lanes == LANES) {
            const char *next = p.from + (++piece)->offset;
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes) {
                __builtin_prefetch(next + p.pixels[2 * i] + CACHE_LINE, 0, 2);
                __builtin_prefetch(next + p.pixels[2 * i + 1] + CACHE_LINE, 0, 2);
                const vi words[2] = {load_pair(from, &p, i, LANES), load_pair(next, &p, i, LANES)};
                vi_store(to, words[0]);
                vi_store(to + VEC_BYTES, words[1]);
            }
        } else if (piece->lane % LANES == 0) {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store(to, load_pair(from, &p, i, lanes));
        } else {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store_n(to, load_pair(from, &p, i, lanes), lanes);
        }
    }
}

/* Of the pixels in each word. */
INLINE vf sum_of_step(const char *from) {
    const vu pair = (vu)vi_load(from);
    return (vf)(pair << 16) + (vf)(pair >> 16 << 16);
}
#else
enum { PIXELS_PER_STEP = 1 };

INLINE void pack_as(dnnb_type type, packing p, const bwd_weights_piece *piece,
                    const bwd_weights_piece *end) {
    for (; piece < end; piece++) {
        const char *from = p.from + piece->offset;
        char *to = p.to + piece->lane * WORD_BYTES;
        const int64_t lanes = piece->lanes;
        if (lanes == LANES && piece + 1 < end && piece[1].lanes == LANES) {
            const char *next = p.from + (++piece)->offset;
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes) {
                const int64_t pixel = p.pixels[i];
                /* The next pair of pieces most often follows this one in memory. */
                __builtin_prefetch(next + pixel + 2 * CACHE_LINE, 0, 2);
                vf_store(to, vf_load_as(type, from + pixel, LANES));
                vf_store(to + VEC_BYTES, vf_load_as(type, next + pixel, LANES));
            }
        } else if (piece->lane % LANES == 0) {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vf_store(to, vf_load_as(type, from + p.pixels[i], lanes));
        } else {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store_n(to, load_widened(type, from + p.pixels[i], lanes), lanes);
        }
    }
}

static void pack(dnnb_type type, packing p, const bwd_weights_piece *first,
                 const bwd_weights_piece *end) {
    if (type == DNNB_F32)
        pack_as(DNNB_F32, p, first, end);
    else if (type == DNNB_BF16)
        pack_as(DNNB_BF16, p, first, end);
    else
        pack_as(DNNB_F16, p, first, end);
}

INLINE vf sum_of_step(const char *from) { return vf_load(from); }
#endif

#endif
