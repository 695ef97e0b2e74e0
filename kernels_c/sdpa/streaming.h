/* Products of DNNB_ROWS rows of floats with a matrix that is read once, as it lies. */
#ifndef DNNB_SDPA_STREAMING_H
#define DNNB_SDPA_STREAMING_H

#include "sdpa/scores.h"

enum {
    ROWS = DNNB_ROWS,
    /* A core reads memory about a third faster from four places at once than from one. So the lines
     * are cut into that many stretches, which are read side by side. */
    STREAMS = 4,
    /* These leave registers for the factors. */
    STREAMS_AT_ONCE = ROWS <= 2 || LANES > 8 ? STREAMS : STREAMS / 2,
    VECTORS_AT_ONCE = ROWS == 1 ? 8 : STREAMS_AT_ONCE,
    /* One row waits for memory alone. */
    KEEPS_SUMS = ROWS > 1,
    BYTES_IN_A_PASS = 1024,
};

#define FOR_ROWS(r)                                                                                \
    UNROLL                                                                                         \
    for (int r = 0; r < ROWS; r++)
#define FOR_VECTORS(v, vectors)                                                                    \
    UNROLL                                                                                         \
    for (int v = 0; v < VECTORS_AT_ONCE; v++)                                                      \
        if (v < (vectors))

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

INLINE void add_products(vf sums[ROWS][STREAMS_AT_ONCE], dnnb_type type, floats a,
                         const char *const *line, int64_t at, int64_t lanes) {
    vf loaded[STREAMS_AT_ONCE];
    UNROLL
    for (int s = 0; s < STREAMS_AT_ONCE; s++)
        loaded[s] = vf_shared_by(vf_load_as(type, line[s] + at * type_bytes(type), lanes), ROWS);
    FOR_ROWS(r) {
        const vf own = vf_shared_by(vf_load(a.data + r * a.stride + at), STREAMS_AT_ONCE);
        UNROLL
        for (int s = 0; s < STREAMS_AT_ONCE; s++)
            sums[r][s] = vf_fma(own, loaded[s], sums[r][s]);
    }
}

/* Leaves the sums of lines that are `apart`, not yet added across their lanes, as vector i. */
INLINE void multiply_lines(vf all[][ROWS][LANES], int i, dnnb_type type, floats a, lines m,
                           int64_t first, int64_t apart) {
    const int per_line = CACHE_LINE / (int)type_bytes(type);
    const char *line[STREAMS_AT_ONCE];
    vf sums[ROWS][STREAMS_AT_ONCE] = {{{0}}};
    UNROLL
    for (int s = 0; s < STREAMS_AT_ONCE; s++)
        line[s] = m.data + min_i64(first + s * apart, m.count - 1) * m.line_bytes;
    int64_t at = 0;
    for (; at + per_line <= m.size; at += per_line) {
        UNROLL
        for (int s = 0; s < STREAMS_AT_ONCE; s++)
            __builtin_prefetch(line[s] + at * type_bytes(type) + m.ahead);
        UNROLL
        for (int v = 0; v < CACHE_LINE / 2 / LANES; v++)
            if (v * LANES < per_line)
                add_products(sums, type, a, line, at + v * LANES, LANES);
    }
    for (; at < m.size; at += LANES)
        add_products(sums, type, a, line, at, min_i64(LANES, m.size - at));
    FOR_ROWS(r) {
        UNROLL
        for (int s = 0; s < STREAMS_AT_ONCE; s++)
            all[s][r][i] = sums[r][s];
    }
}

/* c[r][i] += the dot product of a[r] and line i. The tail of a's last vector must be finite. */
INLINE void add_dot_products(floats c, dnnb_type type, floats a, lines m) {
    const int64_t apart = rounded_up(m.count, STREAMS * LANES) / STREAMS;
    for (int64_t first = 0; first < apart; first += LANES) {
        vf all[STREAMS][ROWS][LANES];
        for (int i = 0; i < LANES; i++)
            for (int s = 0; s < STREAMS; s += STREAMS_AT_ONCE)
                multiply_lines(all + s, i, type, a, m, first + s * apart + i, apart);
        for (int s = 0; s < STREAMS && first + s * apart < m.count; s++)
            for (int r = 0; r < ROWS; r++) {
                float *to = c.data + r * c.stride + first + s * apart;
                vf_store(to, vf_load(to) + sum_each(all[s][r]));
            }
    }
}

/* Some vectors of lines `first` to `end`, and of those at the same place in the further streams. */
INLINE void add_vectors(floats c, dnnb_type type, floats a, lines m, int64_t first, int64_t end,
                        int streams, int64_t at, int vectors, int64_t lanes) {
    const int vector_bytes = LANES * (int)type_bytes(type);
    vf sums[ROWS][VECTORS_AT_ONCE] = {{{0}}};
    FOR_ROWS(r)
        FOR_VECTORS(v, vectors)
            sums[r][v] = vf_load(c.data + r * c.stride + at + v * LANES);
    do {
        UNROLL
        for (int s = 0; s < STREAMS; s++) {
            const int64_t i = first + s * (m.count / STREAMS);
            FOR_VECTORS(v, s < streams ? vectors : 0) {
                const char *from =
                    m.data + i * m.line_bytes + at * type_bytes(type) + v * vector_bytes;
                if (v * vector_bytes % CACHE_LINE == 0)
                    __builtin_prefetch(from + m.ahead);
                const vf loaded = vf_shared_by(vf_load_as(type, from, lanes), ROWS);
                FOR_ROWS(r)
                    sums[r][v] = vf_fma(vf_splat(a.data[r * a.stride + i]), loaded, sums[r][v]);
            }
        }
    } while (KEEPS_SUMS && (first = opaque(first + 1)) < end);
    FOR_ROWS(r)
        FOR_VECTORS(v, vectors)
            vf_store(c.data + r * c.stride + at + v * LANES, sums[r][v]);
}

INLINE void add_lines(floats c, dnnb_type type, floats a, lines m, int64_t first, int64_t end,
                      int streams) {
    int64_t at = 0;
    UNROLL
    for (int vectors = VECTORS_AT_ONCE; vectors > 0; vectors /= 2)
        for (; at + vectors * LANES <= m.size; at += vectors * LANES)
            add_vectors(c, type, a, m, first, end, streams, at, vectors, LANES);
    if (at < m.size)
        add_vectors(c, type, a, m, first, end, streams, at, 1, m.size - at);
}

/* c[r] += the sum of a[r][i] times line i. Several short lines share a pass over the sums. */
INLINE void add_scaled_lines(floats c, dnnb_type type, floats a, lines m) {
    const int64_t each = m.count / STREAMS;
    const int64_t step = KEEPS_SUMS ? max_i64(1, BYTES_IN_A_PASS / (m.size * type_bytes(type))) : 1;
    for (int64_t first = 0; first < each; first += step)
        add_lines(c, type, a, m, first, min_i64(first + step, each), STREAMS);
    for (int64_t last = each * STREAMS; last < m.count; last++)
        add_lines(c, type, a, m, last, last + 1, 1);
}

#endif
