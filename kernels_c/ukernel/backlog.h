/* A matrix unit's sums pass through memory to the vector units, which finish one tile a few rows at
 * a time while later ones are multiplied. */
#ifndef DNNB_BACKLOG_H
#define DNNB_BACKLOG_H

#include "simd/amx.h"
#include "ukernel/brgemm_api.h"
#include "ukernel/finish.h"

enum { VECTORS = DNNB_VECTORS, SUM_ROW_BYTES = VECTORS * VEC_BYTES, GROUP_ROWS = 4 };
enum { PAIR_ROWS = AMX_SLABS * AMX_ROWS, TILES_AHEAD = 2 };

/* The call's rows from `first` on that make a tile. Row i lies slots[i] bytes into its sums, and
 * pixels[i] into the target. Both lists repeat their last entry up to a whole group. `ahead`,
 * unless it is 0, leads from a result to a later one that is worth fetching. */
typedef struct {
    int64_t first, count, ahead;
    uint16_t slots[PAIR_ROWS];
    int64_t pixels[PAIR_ROWS];
} tile_rows;

/* Each bit of `used` is a slot with the next of the call's rows. */
INLINE void list_rows(tile_rows *rows, const brgemm_call *call, int64_t first, uint32_t used) {
    const bool fetches = !DNNB_BARE && call->fetches_target;
    const bool has_target = fetches || (!DNNB_BARE && call->folded);
    const int count = __builtin_popcount(used);
    if (count == PAIR_ROWS) {
        for (int i = 0; i < PAIR_ROWS; i++)
            rows->slots[i] = (uint16_t)(i * SUM_ROW_BYTES);
        if (has_target)
            memcpy(rows->pixels, call->target.pixels + first, sizeof rows->pixels);
    } else {
        for (int i = 0; i < count; i++, used &= used - 1) {
            rows->slots[i] = (uint16_t)(__builtin_ctz(used) * SUM_ROW_BYTES);
            rows->pixels[i] = has_target ? call->target.pixels[first + i] : 0;
        }
        for (int i = count; i % GROUP_ROWS; i++) {
            rows->slots[i] = rows->slots[i - 1];
            rows->pixels[i] = rows->pixels[i - 1];
        }
    }
    rows->first = first;
    rows->count = count;
    rows->ahead = fetches ? TILES_AHEAD * (rows->pixels[count - 1] - rows->pixels[0]) : 0;
}

/* A stored tile, whose rows from `done` to `end` wait. */
typedef struct {
    const tile_rows *rows;
    const char *sums;
    int64_t panel, done, end;
} backlog;

INLINE const char *initial_of(const brgemm_call *call, int64_t panel) {
    return call->initial + panel * (call->initial_stride ? call->more.sums : SUM_ROW_BYTES);
}

INLINE tile_target target_of(const brgemm_call *call, const backlog *left) {
    return (tile_target){
        .base = call->target.base + left->panel * call->more.target,
        .pixels = left->rows->pixels,
        .vectors = call->target.vectors,
        .channel = call->target.channel + left->panel * VECTORS * LANES,
        .spare_lanes = left->panel == call->more.panels ? call->target.spare_lanes : 0,
    };
}

INLINE void fetch_results(int rows, tile_target to, int64_t ahead) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, GIVES_BYTES ? 1 : VECTORS)
            __builtin_prefetch(to.base + ahead + to.pixels[r] + to.vectors[v], 0, 2);
    }
}

INLINE void finish_rows(int rows, const brgemm_call *call, backlog *left, int64_t end) {
    const bool keeps_sums = DNNB_BARE || !call->folded;
    const int64_t initial_stride = call->initial_stride, sum_stride = call->sum_stride;
    const char *sums = left->sums, *initial = initial_of(call, left->panel);
    char *kept = call->sums + left->panel * call->more.sums;
    const tile_rows *own = left->rows;
    const tile_target target = target_of(call, left);
    int64_t done = left->done;
    for (; done + rows <= end; done += rows) {
        const int64_t row = own->first + done;
        tile t;
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, VECTORS) {
                const char *start = initial + (row + r) * initial_stride + v * VEC_BYTES;
                t.at[r][v] = (accumulator)vi_load(sums + own->slots[done + r] + v * VEC_BYTES);
                if (!DNNB_BARE)
                    t.at[r][v] = add_sums(t.at[r][v], (accumulator)vi_load(start));
            }
        }
        tile_target to = target;
        to.pixels += done;
        if (!DNNB_BARE && own->ahead)
            fetch_results(rows, to, own->ahead);
        if (keeps_sums)
            tile_store(&t, rows, VECTORS, kept + row * sum_stride, sum_stride);
        else
            tile_finish(&t, rows, VECTORS, call->folded, to);
    }
    left->done = done;
}

/* Up to this many rows, of any call. */
NOINLINE void finish_backlog(const brgemm_call *call, backlog *left, int64_t rows) {
    const int64_t end = min_i64(left->done + rows, left->end);
    finish_rows(GROUP_ROWS, call, left, end);
    if (left->done < end)
        finish_rows(1, call, left, end);
}

/* The rows of most calls start from the same sums, and end as whole vectors of results. */
INLINE bool is_plain(const brgemm_call *call) {
    if (DNNB_BARE || !call->folded || call->initial_stride || call->target.spare_lanes)
        return false;
    const int64_t *vectors = call->target.vectors;
    return !GIVES_BYTES || vectors[VECTORS - 1] - vectors[0] == (VECTORS - 1) * LANES;
}

/* A backlog of such a call, in few enough registers to be finished in line. Each instruction
 * between two steps delays the matrix unit. */
typedef struct {
    const tile_rows *rows;
    const char *sums;
    char *base;
    int64_t done, end;
    bool has_initial;
    accumulator initial[VECTORS];
    vf scale[VECTORS], shift[VECTORS];
} plain_backlog;

INLINE plain_backlog as_plain(const brgemm_call *call, const backlog *left) {
    const tile_target to = target_of(call, left);
    plain_backlog own = {
        .rows = left->rows,
        .sums = left->sums,
        .base = to.base + to.vectors[0],
        .done = left->done,
        .end = left->end,
    };
    FOR_VECTORS(v, VECTORS) {
        const int64_t column = left->panel * VECTORS * LANES + v * LANES;
        own.initial[v] = (accumulator)vi_load(call->initial + column * WORD_BYTES);
        if (!ACCUMULATES_FLOATS) {
            own.scale[v] = vf_load(call->folded->scale + to.channel + v * LANES);
            own.shift[v] = vf_load(call->folded->shift + to.channel + v * LANES);
        }
    }
    own.has_initial = vi_mask_bits(((vi)own.initial[0] | (vi)own.initial[VECTORS - 1]) != 0);
    return own;
}

INLINE void finish_plainly(const brgemm_call *call, plain_backlog *left, int64_t rows) {
    const int64_t end = min_i64(left->done + rows, left->end);
    for (; left->done < end; left->done += GROUP_ROWS) {
        tile t;
        int64_t vectors[VECTORS];
        FOR_VECTORS(v, VECTORS) {
            vectors[v] =
                GIVES_BYTES ? v * LANES : call->target.vectors[v] - call->target.vectors[0];
            FOR_ROWS(r, GROUP_ROWS) {
                const char *sums = left->sums + left->rows->slots[left->done + r] + v * VEC_BYTES;
                t.at[r][v] = (accumulator)vi_load(sums);
            }
        }
        const tile_target to = {left->base, left->rows->pixels + left->done, vectors, 0, 0};
        if (__builtin_expect(left->rows->ahead, false))
            fetch_results(GROUP_ROWS, to, left->rows->ahead);
        if (left->has_initial)
            FOR_VECTORS(v, VECTORS) {
                FOR_ROWS(r, GROUP_ROWS)
                    t.at[r][v] = add_sums(t.at[r][v], left->initial[v]);
            }
        FOR_VECTORS(v, VECTORS)
            scale_column(&t, GROUP_ROWS, v, left->scale[v], left->shift[v]);
        finish_scaled(&t, GROUP_ROWS, VECTORS, call->folded, to);
    }
}

#endif
