/* Matrix multiplication with k along the lanes, for rows of type DNNB_SOURCE and columns of type
 * DNNB_WEIGHTS. Neither is packed, and each sum's lanes are added up at its end. */
#include "matmul/task.h"
#include "simd/narrow.h"
#include "ukernel/tile.h"

/* Tiles have up to four rows, and half as many columns where registers are few. */
enum {
    COLUMNS = DNNB_SIX_ROW_VECTORS == MAX_VECTORS ? 4 : 2,
    STEP = ACCUMULATES_FLOATS ? LANES : 2 * LANES
};

#if ACCUMULATES_FLOATS
INLINE vf load_step(dnnb_type type, const char *from, int64_t count) {
    return vf_load_any(type, from, count);
}
#else
INLINE vi load_step(dnnb_type type, const char *from, int64_t count) {
    char tail[VEC_BYTES] = {0};
    if (count < STEP)
        from = memcpy(tail, from, (size_t)(count * type_bytes(type)));
    return type == DNNB_S16 ? vi_load(from)
                            : (vi)(type == DNNB_S8 ? vh_load_s8(from) : vh_load_u8(from));
}
#endif

typedef struct {
    const char *rows[MAX_ROWS], *columns[MAX_VECTORS];
    float scales[MAX_VECTORS], zeros[MAX_VECTORS];
} operands;

INLINE void add_step(tile *t, int rows, int columns, bool has_parameters, const operands *o,
                     int64_t k, int64_t count) {
    word_vector weights[MAX_VECTORS];
    FOR_VECTORS(c, columns) {
        const char *from = o->columns[c] + byte_offset(DNNB_WEIGHTS, k);
        weights[c] = load_step(DNNB_WEIGHTS, from, count);
#if ACCUMULATES_FLOATS
        if (has_parameters)
            weights[c] = (weights[c] - o->zeros[c]) * o->scales[c];
#else
        (void)has_parameters;
#endif
    }
    FOR_ROWS(r, rows) {
        const word_vector data =
            load_step(DNNB_SOURCE, o->rows[r] + byte_offset(DNNB_SOURCE, k), count);
        FOR_VECTORS(c, columns)
            t->at[r][c] = multiply_add(t->at[r][c], data, weights[c]);
    }
}

/* Lane l of the result has all lanes of sums[l % 4]. */
INLINE accumulator folded(const accumulator sums[MAX_VECTORS]) {
    const vi is_odd = (vi_lane_numbers() & 1) != 0, is_upper = (vi_lane_numbers() & 2) != 0;
    accumulator pairs[2];
    UNROLL
    for (int i = 0; i < 2; i++) {
        const vi even = (vi)sums[2 * i], odd = (vi)sums[2 * i + 1];
        pairs[i] = add_sums((accumulator)vi_select(is_odd, odd, even),
                            (accumulator)vi_exchange(vi_select(is_odd, even, odd), 1));
    }
    accumulator sum =
        add_sums((accumulator)vi_select(is_upper, (vi)pairs[1], (vi)pairs[0]),
                 (accumulator)vi_exchange(vi_select(is_upper, (vi)pairs[0], (vi)pairs[1]), 2));
    UNROLL
    for (int distance = 4; distance < LANES; distance *= 2)
        sum = add_sums(sum, (accumulator)vi_exchange((vi)sum, distance));
    return sum;
}

/* A tile at this row of the task and column of the panel. Columns past the last repeat it. */
typedef struct {
    const matmul_args *args;
    const matmul_task *task;
    const matmul_panel *panel;
    int64_t row, column;
    char *sums;
} corner;

INLINE void run_tile(int rows, int columns, bool has_parameters, const corner *at) {
    const matmul_args *args = at->args;
    const matmul_weights *w = &args->weights;
    operands o;
    FOR_ROWS(r, rows)
        o.rows[r] = args->a + args->a_rows[at->task->first_row + at->row + r];
    FOR_VECTORS(c, columns) {
        const int64_t column = min_i64(at->column + c, at->panel->channels - 1);
        o.columns[c] =
            w->data + byte_offset(DNNB_WEIGHTS, at->task->b + at->panel->b + column * w->n_stride);
    }
    tile t;
    tile_clear(&t, rows, MAX_VECTORS);
    int64_t k = 0, parameters = at->task->parameters + at->panel->parameters + at->column;
    for (const int64_t whole = args->k / STEP * STEP; k < args->k; parameters += w->group_stride) {
        FOR_VECTORS(c, has_parameters ? columns : 0) {
            o.scales[c] = w->scales ? w->scales[parameters + c] : 1;
            o.zeros[c] = w->zeros ? w->zeros[parameters + c] : 0;
        }
        const int64_t end = has_parameters ? k + w->group : args->k;
        for (const int64_t last = min_i64(end, whole); k < last; k += STEP)
            add_step(&t, rows, columns, has_parameters, &o, k, STEP);
        if (k < end)
            add_step(&t, rows, columns, has_parameters, &o, k, end - k);
        k = end;
    }
    const char *initial = initial_sums(args, at->task, at->panel) + at->column * SUM_BYTES;
    FOR_ROWS(r, rows) {
        const accumulator sums = add_sums(folded(t.at[r]), (accumulator)vi_load(initial));
        memcpy(at->sums + ((at->row + r) * args->panel_width + at->column) * SUM_BYTES, &sums,
               (size_t)columns * SUM_BYTES);
    }
}

#define TILE(rows, columns)                                                                        \
    NOINLINE void dot_tile_##rows##x##columns(const corner *at) {                                  \
        run_tile(rows, columns, DNNB_HAS_PARAMETERS, at);                                          \
    }
#define ENTRY(rows, columns) dot_tile_##rows##x##columns,
ROWS_TO_4(TILE, 1)
ROWS_TO_4(TILE, COLUMNS) static void (*const TILES[2][4])(const corner *) = {
    {ROWS_TO_4(ENTRY, 1)}, {ROWS_TO_4(ENTRY, COLUMNS)}};

void matmul_dot(const void *raw, int64_t task_index, int64_t thread) {
    const matmul_args *args = raw;
    const matmul_task *task = &args->tasks[task_index];
    const int64_t mr = args->microkernel.mr, tiles = (task->rows + mr - 1) / mr;
    for (int64_t i = task->first_panel; i < task->end_panel; i++) {
        corner at = {args, task, &args->panels[i], 0, 0, panel_sums(args, task, i, thread)};
        for (; at.column < at.panel->channels; at.column += COLUMNS) {
            at.row = 0;
            for (int64_t left = tiles; left > 0; left--) {
                const int64_t rows = left == 1 ? task->rows - at.row : (task->rows - at.row) / left;
                TILES[at.panel->channels - at.column > 1][rows - 1](&at);
                at.row += rows;
            }
        }
        finish_panel(args, task, at.panel, at.sums, thread);
    }
}
