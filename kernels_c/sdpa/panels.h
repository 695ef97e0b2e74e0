/* Panels of rows, whose matrices are held transposed: a line of vectors for each element or key. */
#ifndef DNNB_SDPA_PANELS_H
#define DNNB_SDPA_PANELS_H

#include "sdpa/product.h"
#include "sdpa/scores.h"

typedef struct {
    int64_t first, end;
} key_range;

/* `some` are the keys that any of its rows sees, and `all` those that every one does. */
typedef struct {
    vf maximum[VECTORS], sum[VECTORS];
    key_range some, all;
} panel;

INLINE void start_panel(panel *p, const sdpa_args *args, int64_t row) {
    p->some = (key_range){INT32_MAX, 0};
    p->all = (key_range){0, INT32_MAX};
    for (int64_t r = row; r < row + WIDTH; r++) {
        const int64_t first = args->firsts[r], end = args->ends[r];
        if (first < end)
            p->some = (key_range){min_i64(p->some.first, first), max_i64(p->some.end, end)};
        p->all = (key_range){max_i64(p->all.first, first), min_i64(p->all.end, end)};
    }
    FOR_VECTORS(v, VECTORS) {
        p->maximum[v] = vf_splat(NO_MAXIMUM);
        p->sum[v] = vf_splat(0);
    }
}

/* Writes whole vectors' worth of lines. Returns whether any value is above minus infinity. */
INLINE bool load_panel(char *to, dnnb_type type, const char *base, const int64_t *rows,
                       int64_t size, float gain) {
    vi is_live = {0};
    for (int v = 0; v < VECTORS; v++)
        for (int64_t at = 0; at < size; at += LANES) {
            vi square[LANES];
            if (type == DNNB_F32 && at + LANES <= size) {
                vi_load_transposed(square, base + at * FLOAT_BYTES, rows + v * LANES);
            } else {
                for (int i = 0; i < LANES; i++)
                    square[i] = (vi)load_at(type, base + rows[v * LANES + i], at, size);
                vi_transpose(square);
            }
            UNROLL
            for (int i = 0; i < LANES; i++) {
                const vf values = gain == 1 ? (vf)square[i] : (vf)square[i] * gain;
                vf_store(to + (at + i) * PANEL_BYTES + v * VEC_BYTES, values);
                is_live |= values != -INFINITY;
            }
        }
    return vi_mask_bits(is_live);
}

/* The inverse, for the first `count` rows. */
INLINE void store_panel(dnnb_type type, char *base, const int64_t *rows, int64_t count,
                        const char *from, int64_t size, const vf *gains) {
    for (int v = 0; v < VECTORS && v * LANES < count; v++)
        for (int64_t at = 0; at < size; at += LANES) {
            vi square[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = (vi)(vf_load(from + (at + i) * PANEL_BYTES + v * VEC_BYTES) * gains[v]);
            vi_transpose(square);
            if (at + LANES <= size && (v + 1) * LANES <= count) {
                UNROLL
                for (int i = 0; i < LANES; i++)
                    vf_store_as(type, base + rows[v * LANES + i] + at * type_bytes(type),
                                (vf)square[i], LANES);
                continue;
            }
            for (int i = 0; i < LANES && v * LANES + i < count; i++)
                store_at(type, base + rows[v * LANES + i], at, size, (vf)square[i]);
        }
}

/* An odd number of cache lines keeps the lines of a block in different sets. */
INLINE int64_t spaced_line(int64_t words) {
    return (rounded_up(words * WORD_BYTES, CACHE_LINE) / CACHE_LINE | 1) * CACHE_LINE;
}

INLINE void widen_line(char *to, dnnb_type type, const char *from, int64_t size) {
    int64_t at = 0;
    for (; at + LANES <= size; at += LANES)
        vf_store(to + at * FLOAT_BYTES, vf_load_as(type, from + at * type_bytes(type), LANES));
    if (at < size)
        vf_store(to + at * FLOAT_BYTES, load_at(type, from, at, size));
}

INLINE factor transposed(factor a) { return (factor){a.data, a.step_bytes, a.row_bytes}; }

/* Some keys as f32, with a row for each. Lines that lie further apart than this would compete for a
 * few sets of L1, so they are copied, for all panels to share. */
enum { LONGEST_LINE_IN_PLACE = 4 * CACHE_LINE };
INLINE factor widen_block(char *to, dnnb_type type, const sdpa_matrix *m, int64_t head,
                          key_range keys) {
    const char *from = key_of(m, type, head, keys.first);
    const int64_t count = keys.end - keys.first, lines = m->has_key_lines ? count : m->size;
    const int64_t size = m->has_key_lines ? m->size : count, line = spaced_line(size);
    if (type == DNNB_F32 && m->line_bytes <= LONGEST_LINE_IN_PLACE) {
        const factor own = {from, m->line_bytes, WORD_BYTES};
        return m->has_key_lines ? own : transposed(own);
    }
    for (int64_t i = 0; i < lines; i++)
        widen_line(to + i * line, type, from + i * m->line_bytes, size);
    return m->has_key_lines ? (factor){to, line, WORD_BYTES} : (factor){to, WORD_BYTES, line};
}

INLINE factor from_row(factor a, int64_t row) {
    return (factor){a.data + row * a.row_bytes, a.row_bytes, a.step_bytes};
}

/* The mask of a panel's rows. Returns whether it leaves any of these keys. */
INLINE bool load_biases(char *to, const sdpa_args *args, const sdpa_task *task, int64_t row,
                        key_range keys) {
    const char *base = args->mask + task->mask + keys.first * type_bytes(DNNB_MASK);
    return load_panel(to, DNNB_MASK, base, args->mask_rows + row, keys.end - keys.first, 1);
}

INLINE vi sees(const sdpa_args *args, int64_t row, int64_t key) {
    return (vi_load(args->firsts + row) <= (int32_t)key) &
           (vi_load(args->ends + row) > (int32_t)key);
}

#endif
