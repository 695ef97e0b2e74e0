/* Products of DNNB_ROWS rows of floats with a matrix that is read once, as it lies. */
#ifndef DNNB_SDPA_STREAMING_H
#define DNNB_SDPA_STREAMING_H

#include "sdpa/scores.h"

enum {
    ROWS = DNNB_ROWS,
    /* Enough to keep the multipliers busy, with registers to spare. */
    MOST_SUMS = 8,
    LINES_AT_ONCE = ROWS == 1 ? (LANES < MOST_SUMS ? LANES : MOST_SUMS)
    : ROWS == 2               ? 4
                              : 2,
    VECTORS_AT_ONCE = ROWS == 1 ? MOST_SUMS
    : ROWS == 2 || LANES > 8    ? 4
                                : 2,
    LINES_IN_A_PASS = 16,
};

#define FOR_ROWS(r)                                                                                \
    UNROLL                                                                                         \
    for (int r = 0; r < ROWS; r++)

/* `count` lines of `size` elements. Whatever is read is also fetched `ahead` bytes further on. */
typedef struct {
    const char *data;
    int64_t line_bytes, count, size, ahead;
} lines;

/* Its rows have room for whole vectors. */
typedef struct {
    float *data;
    int64_t stride;
} floats;

/* Lane l of the result is the sum of vector l. */
INLINE vf sum_each(vf vectors[LANES]) {
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2) {
        const vi lane = vi_lane_numbers(), second = ((lane & distance) != 0) & LANES;
        UNROLL
        for (int i = 0; i < LANES; i += 2 * distance) {
            const vi a = (vi)vectors[i], b = (vi)vectors[i + distance];
            vectors[i] = (vf)vi_pick(a, b, lane + second) +
                         (vf)vi_exchange(vi_pick(b, a, lane + second), distance);
        }
    }
    return vectors[0];
}

INLINE void add_products(vf sums[ROWS][LINES_AT_ONCE], dnnb_type type, floats a,
                         const char *const *line, int64_t at, int64_t lanes) {
    vf loaded[LINES_AT_ONCE];
    UNROLL
    for (int i = 0; i < LINES_AT_ONCE; i++)
        loaded[i] = vf_load_as(type, line[i] + at * type_bytes(type), lanes);
    FOR_ROWS(r) {
        const vf own = vf_load(a.data + r * a.stride + at);
        UNROLL
        for (int i = 0; i < LINES_AT_ONCE; i++)
            sums[r][i] = vf_fma(own, loaded[i], sums[r][i]);
    }
}

/* Leaves the sums of some lines from `first` on, not yet added across their lanes. */
INLINE void multiply_lines(vf all[ROWS][LANES], int offset, dnnb_type type, floats a, lines m,
                           int64_t first) {
    const int per_line = CACHE_LINE / (int)type_bytes(type);
    const char *line[LINES_AT_ONCE];
    vf sums[ROWS][LINES_AT_ONCE] = {{{0}}};
    UNROLL
    for (int i = 0; i < LINES_AT_ONCE; i++)
        line[i] = m.data + min_i64(first + offset + i, m.count - 1) * m.line_bytes;
    int64_t at = 0;
    for (; at + per_line <= m.size; at += per_line) {
        UNROLL
        for (int i = 0; i < LINES_AT_ONCE; i++)
            __builtin_prefetch(line[i] + at * type_bytes(type) + m.ahead);
        UNROLL
        for (int v = 0; v < CACHE_LINE / 2 / LANES; v++)
            if (v * LANES < per_line)
                add_products(sums, type, a, line, at + v * LANES, LANES);
    }
    for (; at < m.size; at += LANES)
        add_products(sums, type, a, line, at, min_i64(LANES, m.size - at));
    FOR_ROWS(r) {
        UNROLL
        for (int i = 0; i < LINES_AT_ONCE; i++)
            all[r][offset + i] = sums[r][i];
    }
}

/* c[r][i] += the dot product of a[r] and line i. The tail of a's last vector must be finite. */
INLINE void add_dot_products(floats c, dnnb_type type, floats a, lines m) {
    for (int64_t first = 0; first < m.count; first += LANES) {
        vf all[ROWS][LANES];
        for (int offset = 0; offset < LANES; offset += LINES_AT_ONCE)
            multiply_lines(all, offset, type, a, m, first);
        FOR_ROWS(r) {
            float *to = c.data + r * c.stride + first;
            vf_store(to, vf_load(to) + sum_each(all[r]));
        }
    }
}

INLINE void add_vectors(floats c, dnnb_type type, floats a, lines m, int64_t at, int vectors,
                        int64_t lanes) {
    const int vector_bytes = LANES * (int)type_bytes(type);
    vf sums[ROWS][VECTORS_AT_ONCE] = {{{0}}};
    const char *line = m.data + at * type_bytes(type);
    for (int64_t i = 0; i < m.count; i++, line += m.line_bytes) {
        UNROLL
        for (int v = 0; v < VECTORS_AT_ONCE; v++) {
            if (v >= vectors)
                continue;
            if (v * vector_bytes % CACHE_LINE == 0)
                __builtin_prefetch(line + v * vector_bytes + m.ahead);
            const vf loaded = vf_load_as(type, line + v * vector_bytes, lanes);
            FOR_ROWS(r)
                sums[r][v] = vf_fma(vf_splat(a.data[r * a.stride + i]), loaded, sums[r][v]);
        }
    }
    FOR_ROWS(r) {
        UNROLL
        for (int v = 0; v < VECTORS_AT_ONCE; v++) {
            float *to = c.data + r * c.stride + at + v * LANES;
            if (v < vectors)
                vf_store(to, vf_load(to) + sums[r][v]);
        }
    }
}

/* c[r] += the sum of a[r][i] times line i. A few lines at a time keep the reads nearly in order. */
INLINE void add_scaled_lines(floats c, dnnb_type type, floats a, lines m) {
    for (int64_t first = 0; first < m.count; first += LINES_IN_A_PASS) {
        const floats own = {a.data + first, a.stride};
        const lines pass = {m.data + first * m.line_bytes, m.line_bytes,
                            min_i64(LINES_IN_A_PASS, m.count - first), m.size, m.ahead};
        int64_t at = 0;
        UNROLL
        for (int vectors = VECTORS_AT_ONCE; vectors > 0; vectors /= 2)
            for (; at + vectors * LANES <= m.size; at += vectors * LANES)
                add_vectors(c, type, own, pass, at, vectors, LANES);
        if (at < m.size)
            add_vectors(c, type, own, pass, at, 1, m.size - at);
    }
}

#endif
