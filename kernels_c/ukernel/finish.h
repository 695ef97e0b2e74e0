/* The short epilogue, which a tile applies to its sums in their registers. */
#ifndef DNNB_FINISH_H
#define DNNB_FINISH_H

#include "simd/convert.h"
#include "ukernel/epilogue_api.h"
#include "ukernel/tile.h"

INLINE bool is_partial(int v, int vectors, tile_target to) {
#ifdef SIMD_HAS_MASKS
    return v == vectors - 1 && to.spare_lanes > 0;
#else
    (void)v, (void)vectors, (void)to;
    return false;
#endif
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

INLINE void store_results(dnnb_type type, const tile *t, int rows, int vectors, tile_target to) {
    char *columns[MAX_VECTORS];
    FOR_VECTORS(v, vectors)
        columns[v] = to.base + to.vectors[v];
    if (is_partial(vectors - 1, vectors, to)) {
        FOR_ROWS(r, rows) {
            const int64_t pixel = to.pixels[r];
            FOR_VECTORS(v, vectors)
                store_result(type, columns[v] + pixel, (vi)t->at[r][v],
                             v == vectors - 1 ? tail_lanes(to) : LANES);
        }
        return;
    }
    if (type == DNNB_U8 && vectors == 2 && columns[1] == columns[0] + LANES) {
        FOR_ROWS(r, rows)
            vi_store_two_8(columns[0] + to.pixels[r], (vi)t->at[r][0], (vi)t->at[r][1]);
        return;
    }
    if (type == DNNB_U8 && vectors == 4 && columns[1] == columns[0] + LANES &&
        columns[3] == columns[0] + 3 * LANES) {
        FOR_ROWS(r, rows)
            vi_store_four_8(columns[0] + to.pixels[r], (vi)t->at[r][0], (vi)t->at[r][1],
                            (vi)t->at[r][2], (vi)t->at[r][3]);
        return;
    }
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

INLINE void tile_finish(tile *t, int rows, int vectors, const short_epilogue *folded,
                        tile_target to) {
    if (CAN_GIVE_BF16 && folded->gives_bf16)
        finish_as(DNNB_BF16, t, rows, vectors, folded, to);
    else
        finish_as(DNNB_F32, t, rows, vectors, folded, to);
}
#else
#ifdef DNNB_GIVES_F32
enum { GIVES_F32 = true };
#else
enum { GIVES_F32 = false };
#endif

INLINE void tile_finish(tile *t, int rows, int vectors, const short_epilogue *folded,
                        tile_target to) {
    FOR_VECTORS(v, vectors) {
        const vf scale = vf_load(folded->scale + to.channel + v * LANES);
        const vf shift = vf_load(folded->shift + to.channel + v * LANES);
        FOR_ROWS(r, rows)
            t->at[r][v] = (vi)vf_fma(vf_from_int(t->at[r][v]), scale, shift);
    }
    if (GIVES_F32) {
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
    const vf low = vf_splat(folded->low), high = vf_splat(folded->high);
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = vi_round(vf_clamp((vf)t->at[r][v], low, high));
    }
    store_results(DNNB_U8, t, rows, vectors, to);
}
#endif

#endif
