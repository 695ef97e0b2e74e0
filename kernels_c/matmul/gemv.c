/* A few rows of f32 against weights of type DNNB_WEIGHTS, which are read where they lie and widened
 * in registers. With DNNB_HAS_PARAMETERS they may have zeros, and scales, each of which multiplies
 * its group's sum. Nibbles come in pairs of vectors. */
#include "matmul/matmul_api.h"
#include "simd/narrow.h"
#include "ukernel/finish.h"

enum { WIDTH = DNNB_VECTORS * LANES, SIGN_OF_NIBBLE = 8 };
enum { MOST_JOINED_SUMS = 4 * DNNB_SIX_ROW_VECTORS }; /* Half of the registers. */
enum { HAS_SCALES = 1, HAS_ZEROS }; /* The values of DNNB_HAS_PARAMETERS, besides 0. */

/* Masked into the mantissas of these, a byte's low and high nibble count in whole units. */
static const float LOW_BASE = 0x1p23F, HIGH_BASE = 0x1p19F;

INLINE bool has_integer_nibbles(void) { return DNNB_WEIGHTS == DNNB_S4 || DNNB_WEIGHTS == DNNB_U4; }

/* What to take off each widened weight. */
INLINE vf offset_of(const float *zeros, int v) {
    const vf zero = zeros ? vf_load(zeros + v * LANES) : vf_splat(0);
    if (!has_integer_nibbles())
        return zero;
    return zero + ((v % 2 ? HIGH_BASE : LOW_BASE) + (DNNB_WEIGHTS == DNNB_S4) * SIGN_OF_NIBBLE);
}

/* One load of bf16 gives a pair of vectors, by a shift and a mask. */
INLINE bool is_paired(int v) {
    return DNNB_WEIGHTS == DNNB_BF16 && DNNB_HAS_PARAMETERS != HAS_ZEROS && (v | 1) < DNNB_VECTORS;
}

/* Of those and of nibbles, an even vector holds the even columns of its pair, and an odd one the
 * odd.
 */
INLINE vf load_weights(const char *row, int v) {
    if (is_paired(v)) {
        enum { HALF = 16 };
        const vu pairs = (vu)vi_shared_by(vi_load(row + v / 2 * VEC_BYTES), 2);
        return (vf)(v % 2 ? pairs & UINT32_MAX << HALF : pairs << HALF);
    }
    if (!has_nibbles(DNNB_WEIGHTS))
        return vf_load_any(DNNB_WEIGHTS, row + byte_offset(DNNB_WEIGHTS, v * LANES), LANES);
    const vi bytes = vi_load_u8(row + v / 2 * LANES);
    const int shift = v % 2 * 4;
    if (!has_integer_nibbles())
        return decode_minifloat(DNNB_WEIGHTS, bytes >> shift);
    const vi base = (vi)vf_splat(v % 2 ? HIGH_BASE : LOW_BASE);
    return (vf)((bytes & NIBBLE << shift) ^
                (base | (DNNB_WEIGHTS == DNNB_S4) * SIGN_OF_NIBBLE << shift));
}

INLINE bool has_offsets(void) {
    return has_integer_nibbles() || (DNNB_HAS_PARAMETERS == HAS_ZEROS);
}

INLINE void add_step(tile *t, int rows, const float *const *data, int64_t k, const char *b,
                     const vf *offsets) {
    vf weights[MAX_VECTORS];
    FOR_VECTORS(v, DNNB_VECTORS)
        weights[v] =
            has_offsets() ? load_weights(b, v) - offsets[v] : shared_by(load_weights(b, v), rows);
    FOR_ROWS(r, rows) {
        const vf value = vf_splat(data[r][k]);
        FOR_VECTORS(v, DNNB_VECTORS)
            t->at[r][v] = multiply_add(t->at[r][v], value, weights[v]);
    }
}

/* The last rows of a panel that does not fill its vectors, past which nothing may be read. */
typedef struct {
    _Alignas(VEC_BYTES) char rows[2 * LANES][DNNB_VECTORS * VEC_BYTES];
    int64_t first;
} last_rows;

static void copy_last_rows(last_rows *last, const matmul_block *block, const char *b,
                           int64_t row_bytes) {
    const int64_t stride = block->weights->k_stride, spare = WIDTH - block->columns;
    const int64_t unsafe = stride >= spare ? 1 : stride ? (spare + stride - 1) / stride : 1;
    last->first = block->end - min_i64(unsafe, block->end - block->first);
    for (int64_t k = last->first; k < block->end; k++) {
        char *row =
            memset(last->rows[k - last->first], 0, (size_t)byte_offset(DNNB_WEIGHTS, WIDTH));
        const int64_t elements = block->columns + has_nibbles(DNNB_WEIGHTS);
        memcpy(row, b + k * row_bytes, (size_t)byte_offset(DNNB_WEIGHTS, elements));
    }
}

typedef struct {
    const char *b;
    const last_rows *last;
    int64_t row_bytes, ahead;
} panel_rows;

/* Between the order of the columns and that of load_weights, for the pair that ends at vector v. */
INLINE void reorder_pair(tile *t, int rows, int v, bool zips) {
    const vi evens = 2 * vi_lane_numbers();
    FOR_ROWS(r, v % 2 ? rows : 0) {
        const vi first = (vi)t->at[r][v & ~1], second = (vi)t->at[r][v];
        t->at[r][v & ~1] = (vf)(zips ? vi_zip_low(first, second) : vi_pick(first, second, evens));
        t->at[r][v] = (vf)(zips ? vi_zip_high(first, second) : vi_pick(first, second, evens + 1));
    }
}

INLINE void fetch_row(const char *b, int64_t ahead) {
    FOR_VECTORS(v, ahead ? DNNB_VECTORS : 0)
        if (byte_offset(DNNB_WEIGHTS, v * LANES) % CACHE_LINE == 0)
            __builtin_prefetch(b + ahead + byte_offset(DNNB_WEIGHTS, v * LANES));
}

INLINE void add_products(tile *t, int rows, const float *const *data, const panel_rows *panel,
                         int64_t k, int64_t end, const float *zeros) {
    vf offsets[MAX_VECTORS];
    FOR_VECTORS(v, has_offsets() ? DNNB_VECTORS : 0)
        offsets[v] = offset_of(zeros, v);
    FOR_VECTORS(v, DNNB_VECTORS)
        reorder_pair(t, is_paired(v) ? rows : 0, v, false);
    const int64_t in_place = min_i64(end, panel->last->first);
    for (const char *b = panel->b + k * panel->row_bytes; k < in_place;
         k++, b += panel->row_bytes) {
        fetch_row(b, panel->ahead);
        add_step(t, rows, data, k, b, offsets);
    }
    for (; k < end; k++)
        add_step(t, rows, data, k, panel->last->rows[k - panel->last->first], offsets);
    FOR_VECTORS(v, DNNB_VECTORS)
        reorder_pair(t, is_paired(v) || has_nibbles(DNNB_WEIGHTS) ? rows : 0, v, true);
}

/* Each group's sums start from zero, and are added to those in memory. */
INLINE void add_groups(tile *t, int rows, const float *const *data, const panel_rows *panel,
                       const matmul_block *block, char *sums, int64_t sum_stride) {
    const matmul_weights *w = block->weights;
    tile_store(t, rows, DNNB_VECTORS, sums, sum_stride);
    for (int64_t k = block->first, group = k / w->group, end; k < block->end; k = end, group++) {
        const int64_t at = block->parameters + group * w->group_stride;
        end = min_i64(block->end, (group + 1) * w->group);
        tile_clear(t, rows, DNNB_VECTORS);
        add_products(t, rows, data, panel, k, end, w->zeros ? w->zeros + at : NULL);
        FOR_VECTORS(v, w->scales ? DNNB_VECTORS : 0) {
            const vf scale = vf_load(w->scales + at + v * LANES);
            FOR_ROWS(r, rows)
                t->at[r][v] *= scale;
        }
        tile_add_to(t, rows, DNNB_VECTORS, sums, sum_stride);
    }
    tile_load(t, rows, DNNB_VECTORS, sums, sum_stride);
}

INLINE void run_tiles(int rows, const matmul_call *both, const panel_rows *given, int64_t tiles) {
    const brgemm_call *call = &both->call;
    const panel_rows panel = *given;
    for (int64_t row = 0; row < tiles * rows; row += rows) {
        const float *data[MAX_ROWS];
        FOR_ROWS(r, rows)
            data[r] = (const float *)(call->a + call->a_rows[row + r]);
        char *sums = call->sums + row * call->sum_stride;
        tile t;
        tile_load(&t, rows, DNNB_VECTORS, call->initial + row * call->initial_stride,
                  call->initial_stride);
        if (DNNB_HAS_PARAMETERS || has_nibbles(DNNB_WEIGHTS))
            add_groups(&t, rows, data, &panel, &both->block, sums, call->sum_stride);
        else
            add_products(&t, rows, data, &panel, both->block.first, both->block.end, NULL);
        tile_target to = call->target;
        to.pixels += row;
        if (call->folded)
            tile_finish(&t, rows, DNNB_VECTORS, call->folded, to);
        else
            tile_store(&t, rows, DNNB_VECTORS, sums, call->sum_stride);
    }
}

/* As add_products, for several whole panels of plain weights. */
INLINE void add_panels(tile *t, int panels, int rows, const float *const *data,
                       const panel_rows *panel, int64_t k, int64_t end) {
    const int64_t panel_bytes = byte_offset(DNNB_WEIGHTS, WIDTH);
    FOR_VECTORS(p, panels) {
        FOR_VECTORS(v, DNNB_VECTORS)
            reorder_pair(&t[p], is_paired(v) ? rows : 0, v, false);
    }
    for (const char *b = panel->b + k * panel->row_bytes; k < end; k++, b += panel->row_bytes)
        FOR_VECTORS(p, panels) {
            fetch_row(b, panels == 1 ? panel->ahead : 0);
            add_step(&t[p], rows, data, k, b + p * panel_bytes, NULL);
        }
    FOR_VECTORS(p, panels) {
        FOR_VECTORS(v, DNNB_VECTORS)
            reorder_pair(&t[p], is_paired(v) ? rows : 0, v, true);
    }
}

/* Whole panels of plain weights that lie side by side, `together` at a time, for one tile of rows.
 * It leaves the call at the panel after them, and returns how many of `count` are left. */
INLINE int64_t run_joined(int together, int rows, brgemm_call *call, const matmul_block *block,
                          panel_rows *given, int64_t count) {
    const brgemm_more more = call->more;
    const int64_t first = block->first, end = block->end, sum_stride = call->sum_stride;
    const int64_t initial_stride = call->initial_stride;
    const char *initial = call->initial;
    char *sums = call->sums;
    panel_rows panel = *given;
    tile_target to = call->target;
    to.spare_lanes = 0;
    const float *data[MAX_ROWS];
    FOR_ROWS(r, rows)
        data[r] = (const float *)(call->a + call->a_rows[r]);
    for (; count >= together; count -= together, panel.b += together * more.b) {
        tile t[MAX_VECTORS];
        FOR_VECTORS(p, together) {
            tile_load(&t[p], rows, DNNB_VECTORS, initial, initial_stride);
            initial += initial_stride ? more.sums : WIDTH * WORD_BYTES;
        }
        add_panels(t, together, rows, data, &panel, first, end);
        FOR_VECTORS(p, together) {
            if (call->folded)
                tile_finish(&t[p], rows, DNNB_VECTORS, call->folded, to);
            else
                tile_store(&t[p], rows, DNNB_VECTORS, sums, sum_stride);
            sums += more.sums;
            to.base += more.target;
        }
    }
    given->b = panel.b;
    call->initial = initial;
    call->sums = sums;
    call->target.base = to.base;
    return count;
}

/* A low tile has too few sums to hide their latency, and too little of each row of weights for the
 * hardware to follow. Where they are prefetched, wider ones only wait longer. */
INLINE void run_all_joined(int rows, matmul_call *both, panel_rows *panel) {
    if (has_offsets()) /* Such weights are not plain. */
        return;
    const int fitting = MOST_JOINED_SUMS / (rows * DNNB_VECTORS);
    int64_t count = both->call.more.panels + !both->call.target.spare_lanes;
    if (fitting >= 4 && !panel->ahead)
        count = run_joined(4, rows, &both->call, &both->block, panel, count);
    if (fitting >= 2 && !panel->ahead)
        count = run_joined(2, rows, &both->call, &both->block, panel, count);
    run_joined(1, rows, &both->call, &both->block, panel, count);
    both->block.columns = WIDTH - both->call.target.spare_lanes;
}

#define TILE(rows, vectors)                                                                        \
    NOINLINE void gemv_tile_##rows(const matmul_call *both, const panel_rows *panel,               \
                                   int64_t tiles) {                                                \
        run_tiles(rows, both, panel, tiles);                                                       \
    }
#define JOINED(rows, vectors)                                                                      \
    NOINLINE void gemv_joined_##rows(matmul_call *both, panel_rows *panel) {                       \
        run_all_joined(rows, both, panel);                                                         \
    }
#define JOINED_ENTRY(rows, vectors) gemv_joined_##rows,
#define ENTRY(rows, vectors) gemv_tile_##rows,
#if DNNB_ROWS == 6
#define EACH_HEIGHT ROWS_TO_6
#elif DNNB_ROWS == 2
#define EACH_HEIGHT(X, vectors) X(1, vectors) X(2, vectors)
#else
#define EACH_HEIGHT ROWS_TO_4
#endif
EACH_HEIGHT(TILE, DNNB_VECTORS)
EACH_HEIGHT(JOINED, DNNB_VECTORS)

void matmul_gemv(brgemm_call *call, int64_t rows, int64_t tiles) {
    static void (*const by_rows[])(const matmul_call *, const panel_rows *,
                                   int64_t) = {EACH_HEIGHT(ENTRY, DNNB_VECTORS)};
    static void (*const joined[])(matmul_call *,
                                  panel_rows *) = {EACH_HEIGHT(JOINED_ENTRY, DNNB_VECTORS)};
    matmul_call *both = (matmul_call *)call;
    char *const target = call->target.base;
    const matmul_block *block = &both->block;
    const int64_t row_bytes = byte_offset(DNNB_WEIGHTS, block->weights->k_stride);
    last_rows last;
    last.first = block->end;
    panel_rows panel = {
        .b = block->weights->data + byte_offset(DNNB_WEIGHTS, block->b),
        .last = &last,
        .row_bytes = row_bytes,
        .ahead = block->weights->ahead,
    };
    if (call->more.panels)
        joined[rows - 1](both, &panel);
    if (block->columns < WIDTH)
        copy_last_rows(&last, block, panel.b, row_bytes);
    if (!call->more.panels || call->target.spare_lanes)
        by_rows[rows - 1](both, &panel, tiles);
    call->target.base = target;
}
