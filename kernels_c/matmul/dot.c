/* Matrix multiplication with k along the lanes, for rows of type DNNB_SOURCE and columns of type
 * DNNB_WEIGHTS. Neither is packed, and each sum's lanes are added up at its end. */
#include "matmul/task.h"
#include "simd/narrow.h"
#include "ukernel/tile.h"

/* Tiles have up to four rows, and half as many columns where registers are few. */
enum { COLUMNS = DNNB_SIX_ROW_VECTORS == MAX_VECTORS ? 4 : 2 };

#ifdef DNNB_ARITHMETIC_F32
enum { STEP = LANES };
INLINE vf load_step(dnnb_type type, const char *from, int64_t count) {
    return vf_load_any(type, from, count);
}
#else
#ifdef DNNB_ARITHMETIC_DOT8
enum { STEP = 4 * LANES };
#else
enum { STEP = 2 * LANES };
#endif
INLINE vi load_step(dnnb_type type, const char *from, int64_t count) {
    char tail[VEC_BYTES];
    if (count < STEP) {
        vi_store(tail, vi_load_bytes(from, STEP * type_bytes(type), count * type_bytes(type)));
        from = tail;
    }
    if (STEP * type_bytes(type) == VEC_BYTES)
        return vi_load(from);
    return (vi)(type == DNNB_S8 ? vh_load_s8(from) : vh_load_u8(from));
}
#endif

typedef struct {
    const char *rows[MAX_ROWS], *columns[MAX_VECTORS];
    float scales[MAX_VECTORS], zeros[MAX_VECTORS];
} operands;

/* The last `count` elements of a row or column, in the last lanes. A masked load would be very slow
 * where it overhangs an unmapped page. */
INLINE word_vector load_back(dnnb_type type, const char *from, int64_t count) {
    static const int32_t masks[2 * 16] = {[16] = -1, -1, -1, -1, -1, -1, -1, -1,
                                          -1,        -1, -1, -1, -1, -1, -1, -1};
    const int64_t back = STEP - count;
    const vi mask = vi_load((const char *)&masks[16] - back * (VEC_BYTES / STEP));
    return (word_vector)((vi)load_step(type, from - byte_offset(type, back), STEP) & mask);
}

INLINE word_vector load_part(dnnb_type type, const char *start, int64_t k, int64_t count) {
    const char *from = start + byte_offset(type, k);
    const bool goes_back = count < STEP && k > 0 && !has_nibbles(DNNB_WEIGHTS);
    return goes_back ? load_back(type, from, count) : load_step(type, from, count);
}

INLINE void add_step(tile *t, int rows, int columns, const operands *o, int64_t k, int64_t count) {
    word_vector weights[MAX_VECTORS];
    FOR_VECTORS(c, columns) {
        weights[c] = load_part(DNNB_WEIGHTS, o->columns[c], k, count);
#ifdef DNNB_ARITHMETIC_F32
        if (DNNB_HAS_PARAMETERS)
            weights[c] = (weights[c] - o->zeros[c]) * o->scales[c];
#endif
        weights[c] = shared_by(weights[c], rows);
    }
    FOR_ROWS(r, rows) {
        const word_vector data = shared_by(load_part(DNNB_SOURCE, o->rows[r], k, count), columns);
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

/* Some rows of a task, against one panel. */
typedef struct {
    const matmul_args *args;
    const matmul_task *task;
    const matmul_panel *panel;
    const char *a;
    char *sums;
    int64_t row;
} strip;

INLINE void add_all(tile *t, int rows, int columns, operands *o, const matmul_weights *w,
                    int64_t terms, int64_t parameters) {
    const int64_t whole = terms / STEP * STEP;
    int64_t k = 0;
    do {
        FOR_VECTORS(c, DNNB_HAS_PARAMETERS ? columns : 0) {
            o->scales[c] = w->scales ? w->scales[parameters + c] : 1;
            o->zeros[c] = w->zeros ? w->zeros[parameters + c] : 0;
        }
        const int64_t end = DNNB_HAS_PARAMETERS ? k + w->group : terms;
        for (const int64_t last = min_i64(end, whole); k < last; k += STEP)
            add_step(t, rows, columns, o, k, STEP);
        if (k < end)
            add_step(t, rows, columns, o, k, (end - k) & (STEP - 1));
        k = end;
        parameters += w->group_stride;
    } while (DNNB_HAS_PARAMETERS && k < terms);
}

/* The columns from `first` to `end`, in tiles whose columns past the panel's last repeat it. */
INLINE void run_tiles(int rows, int columns, const strip *s, int64_t first, int64_t end) {
    const matmul_weights w = s->args->weights;
    const int64_t terms = s->args->k, last = s->panel->channels - 1;
    const int64_t column_bytes = byte_offset(DNNB_WEIGHTS, w.n_stride);
    const int64_t sum_stride = s->args->panel_width * SUM_BYTES;
    const int64_t parameters = s->task->parameters + s->panel->parameters;
    const char *b = w.data + byte_offset(DNNB_WEIGHTS, s->task->b + s->panel->b);
    const char *initial = initial_sums(s->args, s->task, s->panel);
    char *sums = s->sums + s->row * sum_stride;
    operands o;
    FOR_ROWS(r, rows)
        o.rows[r] = s->a + s->args->a_rows[s->task->first_row + s->row + r];
    for (int64_t column = first; column < end; column += columns) {
        FOR_VECTORS(c, columns)
            o.columns[c] = b + min_i64(column + c, last) * column_bytes;
        tile t;
        tile_clear(&t, rows, MAX_VECTORS);
        add_all(&t, rows, columns, &o, &w, terms, parameters + column);
        const accumulator start = (accumulator)vi_load(initial + column * SUM_BYTES);
        FOR_ROWS(r, rows) {
            const accumulator totals = add_sums(folded(t.at[r]), start);
            memcpy(sums + r * sum_stride + column * SUM_BYTES, &totals,
                   (size_t)columns * SUM_BYTES);
        }
    }
}

/* A lone row has registers for more, which share one fold. Its tile takes the whole panel. */
INLINE int columns_of(int rows, int columns) {
    return rows == 1 && columns > 1 ? MAX_VECTORS : columns;
}

#define TILE(rows, columns)                                                                        \
    NOINLINE void dot_tile_##rows##x##columns(const strip *s, int64_t first, int64_t end) {        \
        run_tiles(rows, columns_of(rows, columns), s, first, end);                                 \
    }
#define ENTRY(rows, columns) dot_tile_##rows##x##columns,
ROWS_TO_4(TILE, 1)
ROWS_TO_4(TILE, COLUMNS)

void matmul_dot(const void *raw, int64_t task_index, int64_t thread) {
    static void (*const by_size[2][4])(const strip *, int64_t, int64_t) = {
        {ROWS_TO_4(ENTRY, 1)}, {ROWS_TO_4(ENTRY, COLUMNS)}};
    const matmul_args *args = raw;
    const matmul_task *task = &args->tasks[task_index];
    const int64_t mr = args->microkernel.mr, tiles = (task->rows + mr - 1) / mr;
    for (int64_t i = task->first_panel; i < task->end_panel; i++) {
        const matmul_panel *panel = &args->panels[i];
        strip s = {args, task, panel, buffer_of(args->a, thread), panel_sums(args, task, i, thread),
                   0};
        /* Where several tiles read a column, they do so while it is in the first-level cache. */
        const int64_t step = tiles == 1 ? panel->channels : COLUMNS;
        for (int64_t first = 0; first < panel->channels; first += step, s.row = 0)
            for (int64_t left = tiles; left > 0; left--) {
                const int64_t rows = left == 1 ? task->rows - s.row : (task->rows - s.row) / left;
                by_size[panel->channels - first > 1][rows - 1](
                    &s, first, min_i64(first + step, panel->channels));
                s.row += rows;
            }
        finish_panel(args, task, panel, s.sums, thread);
    }
}
