/* A few rows of f32 against weights of type DNNB_WEIGHTS, in panels of DNNB_VECTORS whole vectors.
 * Each weight is read once and widened in a register. A group's scale multiplies its sum. */
#include "matmul/task.h"
#include "simd/narrow.h"
#include "ukernel/tile.h"

enum { WIDTH = DNNB_VECTORS * LANES, BYTES_AHEAD = 2048, SIGN_OF_NIBBLE = 8 };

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

/* Of nibbles, an even vector holds the even columns of its pair, and an odd one the odd. */
INLINE vf load_weights(const char *row, int v) {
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

/* The rows of a panel from `first` to `end`, all within one group. */
typedef struct {
    const char *a, *b;
    const int64_t *a_rows;
    const float *scales, *zeros;
    char *sums;
    int64_t first, end, row_bytes, ahead;
} stretch;

INLINE void add_products(int rows, bool has_offsets, const stretch *s) {
    const float *data[MAX_ROWS];
    FOR_ROWS(r, rows)
        data[r] = (const float *)(s->a + s->a_rows[r]);
    vf offsets[MAX_VECTORS];
    FOR_VECTORS(v, has_offsets ? DNNB_VECTORS : 0)
        offsets[v] = offset_of(s->zeros, v);
    tile t;
    tile_clear(&t, rows, DNNB_VECTORS);
    const char *b = s->b;
    for (int64_t k = s->first, end = s->end, step = s->row_bytes, ahead = s->ahead; k < end;
         k++, b += step) {
        vf weights[MAX_VECTORS];
        FOR_VECTORS(v, DNNB_VECTORS) {
            if (byte_offset(DNNB_WEIGHTS, v * LANES) % CACHE_LINE == 0)
                __builtin_prefetch(b + ahead + byte_offset(DNNB_WEIGHTS, v * LANES));
            weights[v] = has_offsets ? load_weights(b, v) - offsets[v] : load_weights(b, v);
        }
        FOR_ROWS(r, rows) {
            const vf value = vf_splat(data[r][k]);
            FOR_VECTORS(v, DNNB_VECTORS)
                t.at[r][v] = multiply_add(t.at[r][v], value, weights[v]);
        }
    }
    FOR_VECTORS(v, s->scales ? DNNB_VECTORS : 0) {
        const vf scale = vf_load(s->scales + v * LANES);
        FOR_ROWS(r, rows)
            t.at[r][v] *= scale;
    }
    FOR_VECTORS(v, has_nibbles(DNNB_WEIGHTS) ? DNNB_VECTORS : 0) {
        FOR_ROWS(r, v % 2 ? rows : 0) {
            const vi even = (vi)t.at[r][v & ~1], odd = (vi)t.at[r][v];
            t.at[r][v & ~1] = (vf)vi_zip_low(even, odd);
            t.at[r][v] = (vf)vi_zip_high(even, odd);
        }
    }
    tile_add_to(&t, rows, DNNB_VECTORS, s->sums, WIDTH * SUM_BYTES);
}

#define TILE(rows, vectors)                                                                        \
    NOINLINE void gemv_tile_##rows(const stretch *s) {                                             \
        if (has_integer_nibbles() || (is_integer_type(DNNB_WEIGHTS) && s->zeros))                  \
            add_products(rows, true, s);                                                           \
        else                                                                                       \
            add_products(rows, false, s);                                                          \
    }
#define ENTRY(rows, vectors) gemv_tile_##rows,
ROWS_TO_4(TILE, DNNB_VECTORS)
static void (*const TILES[])(const stretch *) = {ROWS_TO_4(ENTRY, DNNB_VECTORS)};

static void add_block(const matmul_args *args, const matmul_task *task, const matmul_panel *panel,
                      int64_t first, int64_t end, char *sums) {
    const matmul_weights *w = &args->weights;
    const int64_t row_bytes = byte_offset(DNNB_WEIGHTS, w->k_stride), mr = args->microkernel.mr;
    const int64_t tiles = (task->rows + mr - 1) / mr;
    stretch s = {.a = args->a, .row_bytes = row_bytes};
    /* Weights in place are read a short block of k at a time, so the next block is fetched. */
    s.ahead = args->kc < args->k ? args->kc * row_bytes : BYTES_AHEAD;
    for (int64_t group = first / w->group; first < end; first = s.end, group++) {
        const int64_t at = task->parameters + panel->parameters + group * w->group_stride;
        s.first = first;
        s.end = min_i64(end, (group + 1) * w->group);
        s.scales = w->scales ? w->scales + at : NULL;
        s.zeros = w->zeros ? w->zeros + at : NULL;
        s.b = w->data + byte_offset(DNNB_WEIGHTS, task->b + panel->b) + first * row_bytes;
        for (int64_t tile = 0, row = 0; tile < tiles; tile++) {
            const int64_t rows = tiles == 1 ? task->rows : (task->rows - row) / (tiles - tile);
            s.a_rows = args->a_rows + task->first_row + row;
            s.sums = sums + row * WIDTH * SUM_BYTES;
            TILES[rows - 1](&s);
            row += rows;
        }
    }
}

void matmul_gemv(const void *raw, int64_t task_index, int64_t thread) {
    const matmul_args *args = raw;
    const matmul_task *task = &args->tasks[task_index];
    for (int64_t k = 0; k < args->k; k += args->kc)
        for (int64_t i = task->first_panel; i < task->end_panel; i++) {
            const matmul_panel *panel = &args->panels[i];
            const int64_t end = min_i64(k + args->kc, args->k);
            char *sums = panel_sums(args, task, i, thread);
            for (int64_t row = 0; k == 0 && row < task->rows; row++)
                memcpy(sums + row * WIDTH * SUM_BYTES, initial_sums(args, task, panel),
                       WIDTH * SUM_BYTES);
            add_block(args, task, panel, k, end, sums);
            if (end == args->k)
                finish_panel(args, task, panel, sums, thread);
        }
}
