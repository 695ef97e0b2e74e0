/* The short epilogue, which a tile applies to its sums in their registers. */
#ifndef DNNB_FINISH_H
#define DNNB_FINISH_H

#include "simd/convert.h"
#include "ukernel/epilogue_api.h"
#include "ukernel/tile.h"

/* In a build whose panels have one vector, a tile's further vectors are rows too. */
#ifndef VECTORS_ARE_ROWS
#define VECTORS_ARE_ROWS false
#endif

INLINE bool ends_row(int v, int vectors) { return VECTORS_ARE_ROWS || v == vectors - 1; }

#if defined(SIMD_HAS_MASKS) || (defined(SIMD_HAS_STORE_N) && defined(DNNB_ARITHMETIC_F32))
enum { TAKES_SPARE_LANES = true };
#else
enum { TAKES_SPARE_LANES = false };
#endif

INLINE bool is_partial(int v, int vectors, tile_target to) {
    return TAKES_SPARE_LANES && ends_row(v, vectors) && to.spare_lanes > 0;
}

/* The mask tells the compiler that these are fewer than a vector's. */
INLINE int64_t tail_lanes(tile_target to) { return -to.spare_lanes & (LANES - 1); }

INLINE vi load_old(dnnb_type type, int r, int v, int vectors, tile_target to) {
    const char *at = to.base + to.pixels[r] + to.vectors[v];
    return is_partial(v, vectors, to) ? load_widened(type, at, tail_lanes(to))
                                      : load_widened(type, at, LANES);
}

INLINE void store_result(dnnb_type type, char *to, vi v, int64_t lanes) {
#ifdef SIMD_HAS_DOT_BF16
    if (type == DNNB_BF16) {
        char tail[VEC_BYTES / 2];
        vf_store_bf16(lanes < LANES ? tail : to, (vf)v);
        if (lanes < LANES)
            store_tail(to, tail, sizeof tail, lanes * type_bytes(type));
        return;
    }
#endif
    store_narrowed(type, to, v, lanes);
}

/* Of bf16, if the ISA rounds two vectors at once and they are adjacent. Returns whether it did. */
INLINE bool store_pairs(const tile *t, int rows, int vectors, char *const *columns,
                        const int64_t *pixels) {
#ifdef SIMD_HAS_BF16_PAIRS
    bool is_adjacent = vectors > 1;
    FOR_VECTORS(v, vectors)
        is_adjacent &= v % 2 == 0 || columns[v] == columns[v & ~1] + VEC_BYTES / 2;
    if (!is_adjacent)
        return false;
    FOR_ROWS(r, rows) {
        const int64_t pixel = pixels[r];
        FOR_VECTORS(v, vectors) {
            if (v % 2)
                vf_store_bf16_pair(columns[v & ~1] + pixel, (vf)t->at[r][v & ~1], (vf)t->at[r][v]);
            else if (v == vectors - 1)
                vf_store_bf16(columns[v] + pixel, (vf)t->at[r][v]);
        }
    }
    return true;
#else
    (void)t, (void)rows, (void)vectors, (void)columns, (void)pixels;
    return false;
#endif
}

INLINE void store_results(dnnb_type type, const tile *t, int rows, int vectors, tile_target to) {
    char *columns[MAX_VECTORS];
    FOR_VECTORS(v, vectors)
        columns[v] = to.base + to.vectors[v];
    if (is_partial(vectors - 1, vectors, to)) {
        FOR_ROWS(r, rows) {
            const int64_t pixel = to.pixels[r];
            FOR_VECTORS(v, vectors) {
                /* gcc would copy the whole tile for this branch, and spill that on every path. */
                accumulator sum = t->at[r][v];
                PIN(sum);
                store_result(type, columns[v] + pixel, (vi)sum,
                             ends_row(v, vectors) ? tail_lanes(to) : LANES);
            }
        }
        return;
    }
    if (type == DNNB_BF16 && store_pairs(t, rows, vectors, columns, to.pixels))
        return;
    FOR_ROWS(r, rows) {
        const int64_t pixel = to.pixels[r];
        FOR_VECTORS(v, vectors)
            store_result(type, columns[v] + pixel, (vi)t->at[r][v], LANES);
    }
}

/* The tile holds the bits of floats. */
INLINE void finish_as(dnnb_type type, tile *t, int rows, int vectors, const short_epilogue *folded,
                      tile_target to) {
    if (folded->sums) {
        const vf scale = vf_splat(folded->sum_scale);
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, vectors)
                t->at[r][v] = (accumulator)vf_fma((vf)load_old(type, r, v, vectors, to), scale,
                                                  (vf)t->at[r][v]);
        }
    }
    if (folded->clamps) {
        const vf low = vf_splat(folded->low), high = vf_splat(folded->high);
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, vectors)
                t->at[r][v] = (accumulator)vf_clamp((vf)t->at[r][v], low, high);
        }
    }
    store_results(type, t, rows, vectors, to);
}

#if ACCUMULATES_FLOATS
#if defined(DNNB_ARITHMETIC_BF16)
enum { CAN_GIVE_BF16 = true };
#elif defined(SIMD_HAS_DOT_BF16) && defined(DNNB_SOURCE)
enum { CAN_GIVE_BF16 = DNNB_SOURCE == DNNB_BF16 };
#else
enum { CAN_GIVE_BF16 = false };
#endif

enum { GIVES_BYTES = false };

INLINE void finish_scaled(tile *t, int rows, int vectors, const short_epilogue *folded,
                          tile_target to) {
    if (CAN_GIVE_BF16 && folded->gives_bf16)
        finish_as(DNNB_BF16, t, rows, vectors, folded, to);
    else
        finish_as(DNNB_F32, t, rows, vectors, folded, to);
}
#else
#ifdef DNNB_GIVES_F32
enum { GIVES_BYTES = false };
#else
enum { GIVES_BYTES = true };
#endif

/* The bytes of one row's vectors, which begin at vector `first` of `bytes`. */
INLINE void store_row(vi bytes, int first, int vectors, bool is_adjacent, char *row,
                      tile_target to) {
    const char *from = (const char *)&bytes + first * LANES;
#if VEC_BYTES == 64
    if (is_adjacent && vectors == 2) {
        vi_store_half(row + to.vectors[0], bytes, first / 2);
        return;
    }
#endif
    if (is_adjacent) {
        const int even = vectors & ~1;
        memcpy(row + to.vectors[0], from, (size_t)even * LANES);
        memcpy(row + to.vectors[0] + even * LANES, from + even * LANES,
               (size_t)vectors % 2 * LANES);
        return;
    }
    FOR_VECTORS(v, vectors) {
        char piece[VEC_BYTES / 2];
        memcpy(piece, from + v * LANES, LANES);
        if (is_partial(v, vectors, to))
            store_tail(row + to.vectors[v], piece, LANES, tail_lanes(to));
        else
            memcpy(row + to.vectors[v], piece, LANES);
    }
}

/* Likewise for several adjacent vectors, of which the last is partial. */
INLINE void store_ragged_row(vi bytes, int first, int vectors, char *row, tile_target to) {
#ifdef SIMD_HAS_MASKS
    const int64_t count = (vectors - 1) * LANES + tail_lanes(to);
    if (vectors == 2)
        store_tail(row + to.vectors[0], (const char *)&bytes + first * LANES, 2 * LANES, count);
    else
        vi_store_bytes(row + to.vectors[0], bytes, count);
#else
    store_row(bytes, first, vectors, false, row, to);
#endif
}

/* Narrow tiles pack several rows at once. */
INLINE void store_bytes(const tile *t, int rows, int vectors, byte_range range, tile_target to) {
    const int at_once = MAX_VECTORS / vectors;
    vi bytes[MAX_ROWS];
    FOR_ROWS(r, (rows + at_once - 1) / at_once) {
        vi words[MAX_VECTORS];
        FOR_VECTORS(i, MAX_VECTORS) {
            const int row = r * at_once + i / vectors;
            words[i] = t->at[row < rows && i / vectors < at_once ? row : r * at_once][i % vectors];
        }
        bytes[r] = vi_pack_8(words, range);
    }
    int64_t columns[MAX_VECTORS];
    const bool is_ragged = is_partial(vectors - 1, vectors, to);
    bool is_adjacent = !ends_row(0, vectors) || !is_ragged;
    FOR_VECTORS(v, vectors) {
        columns[v] = to.vectors[v];
        is_adjacent &= columns[v] == columns[0] + v * LANES;
    }
    to.vectors = columns;
    if (vectors > 1 && is_adjacent && is_ragged) {
        FOR_ROWS(r, rows)
            store_ragged_row(bytes[r / at_once], r % at_once * vectors, vectors,
                             to.base + to.pixels[r], to);
        return;
    }
    if (is_adjacent)
        FOR_ROWS(r, rows)
            store_row(bytes[r / at_once], r % at_once * vectors, vectors, true,
                      to.base + to.pixels[r], to);
    if (!is_adjacent)
        FOR_ROWS(r, rows)
            store_row(bytes[r / at_once], r % at_once * vectors, vectors, false,
                      to.base + to.pixels[r], to);
}

INLINE void finish_scaled(tile *t, int rows, int vectors, const short_epilogue *folded,
                          tile_target to) {
    if (!GIVES_BYTES) {
        finish_as(DNNB_F32, t, rows, vectors, folded, to);
        return;
    }
    if (folded->sums) {
        const vf scale = vf_splat(folded->sum_scale);
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, vectors) {
                const vi stored = load_old(DNNB_U8, r, v, vectors, to);
                const vf old = vf_from_int((stored ^ folded->old_flip) - folded->old_zero);
                t->at[r][v] = (vi)vf_fma(old, scale, (vf)t->at[r][v]);
            }
        }
    }
    if (__builtin_expect(folded->may_overflow, false)) {
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, vectors)
                t->at[r][v] =
                    (vi)vf_clamp((vf)t->at[r][v], vf_splat(INT8_MIN), vf_splat(UINT8_MAX));
        }
    }
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = vi_round((vf)t->at[r][v]);
    }
    store_bytes(t, rows, vectors, (byte_range){folded->lowest_byte, folded->highest_byte}, to);
}
#endif

/* Integer sums of one column of vectors become the bits of floats. */
INLINE void scale_column(tile *t, int rows, int v, vf scale, vf shift) {
    FOR_ROWS(r, ACCUMULATES_FLOATS ? 0 : rows)
        t->at[r][v] = (accumulator)vf_fma(vf_from_int((vi)t->at[r][v]), scale, shift);
}

INLINE void tile_finish(tile *t, int rows, int vectors, const short_epilogue *folded,
                        tile_target to) {
    FOR_VECTORS(v, ACCUMULATES_FLOATS ? 0 : vectors)
        scale_column(t, rows, v, vf_load(folded->scale + to.channel + v * LANES),
                     vf_load(folded->shift + to.channel + v * LANES));
    finish_scaled(t, rows, vectors, folded, to);
}

#endif
