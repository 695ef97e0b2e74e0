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

#ifdef SIMD_HAS_MERGING_LOAD
enum { MOST_MERGED = 4 };

INLINE vu load_merged(const char *from, const bwd_weights_piece *pieces, int count) {
    char tail[VEC_BYTES / 2] = {0};
    UNROLL
    for (int i = 0; i < MOST_MERGED; i++)
        if (i < count)
            merge_halves(tail, from + pieces[i].offset, pieces[i].lane % LANES, pieces[i].lanes);
    return (vu)vi_load_u16(tail);
}

INLINE void pack_merged(packing p, const bwd_weights_piece *first, int count) {
    bwd_weights_piece pieces[MOST_MERGED];
    memcpy(pieces, first, (size_t)count * sizeof *first);
    char *to = p.to + first->lane * WORD_BYTES;
    for (int64_t i = 0; i < p.count; i++, to += p.row_bytes) {
        const vu second = load_merged(p.from + p.pixels[2 * i + 1], pieces, count) << 16;
        vi_store(to, (vi)load_merged(p.from + p.pixels[2 * i], pieces, count) |
                         ((vi)second & (int32_t)p.pair_masks[i]));
    }
}

/* The short rows of a filter on few channels, which share a vector, take one pass together.
 * Returns how many pieces that was. */
INLINE int64_t pack_together(packing p, const bwd_weights_piece *first, int64_t left) {
    int count = 1;
    while (count < MOST_MERGED && count < left && first[count].lane % LANES)
        count++;
    if (count == 1 || first->lane % LANES)
        return 0;
    UNROLL
    for (int each = 2; each <= MOST_MERGED; each++)
        if (each == count)
            pack_merged(p, first, each);
    return count;
}
#endif

static void pack(dnnb_type type, packing p, const bwd_weights_piece *piece,
                 const bwd_weights_piece *end) {
    (void)type;
    for (; piece < end; piece++) {
#ifdef SIMD_HAS_MERGING_LOAD
        const int64_t together = pack_together(p, piece, end - piece);
        if (together) {
            piece += together - 1;
            continue;
        }
#endif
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
        } else if (lanes == LANES) {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store(to, load_pair(from, &p, i, LANES));
        } else if (piece->lane % LANES == 0) {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store(to, load_pair(from, &p, i, lanes & (LANES - 1)));
        } else {
            for (int64_t i = 0; i < p.count; i++, to += p.row_bytes)
                vi_store_n(to, load_pair(from, &p, i, lanes & (LANES - 1)), lanes);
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
