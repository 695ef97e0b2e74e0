/* A register tile of sums: `rows` pixels by `vectors` vectors of channels. */
#ifndef DNNB_TILE_H
#define DNNB_TILE_H

#include "ukernel/arithmetic.h"

/* Six rows keep their addresses in x86's general registers. */
enum { MAX_ROWS = 6, MAX_VECTORS = 4 };
/* A narrow tile of at least this many lanes broadcasts two words at once. */
enum { FEWEST_PAIRING_LANES = 8 };

/* Loops over part of a tile. Their own bounds are constants, so that they are unrolled before they
 * are inlined; clang otherwise leaves some tiles in memory. */
#define FOR_ROWS(r, rows)                                                                          \
    UNROLL                                                                                         \
    for (int r = 0; r < MAX_ROWS; r++)                                                             \
        if (r < (rows))
#define FOR_VECTORS(v, vectors)                                                                    \
    UNROLL                                                                                         \
    for (int v = 0; v < MAX_VECTORS; v++)                                                          \
        if (v < (vectors))

typedef struct {
    accumulator at[MAX_ROWS][MAX_VECTORS];
} tile;

/* Applies X(rows, vectors) to each size of tile that the planner may choose. */
// clang-format off
#define ROWS_TO_4(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors)
#define ROWS_TO_6(X, vectors) ROWS_TO_4(X, vectors) X(5, vectors) X(6, vectors)
#if DNNB_SIX_ROW_VECTORS == 4
#define EACH_TILE(X) ROWS_TO_6(X, 1) ROWS_TO_6(X, 2) ROWS_TO_6(X, 3) ROWS_TO_6(X, 4)
#elif DNNB_SIX_ROW_VECTORS == 3
#define EACH_TILE(X) ROWS_TO_6(X, 1) ROWS_TO_6(X, 2) ROWS_TO_6(X, 3)
#elif defined(DNNB_THREE_VECTOR_TILES)
#define EACH_TILE(X) ROWS_TO_6(X, 1) ROWS_TO_6(X, 2) ROWS_TO_4(X, 3)
#else
#define EACH_TILE(X) ROWS_TO_6(X, 1) ROWS_TO_6(X, 2)
#endif
// clang-format on

INLINE void tile_clear(tile *t, int rows, int vectors) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = (accumulator){0};
    }
}

/* A row_bytes of 0 starts every row from the same values. */
INLINE void tile_load(tile *t, int rows, int vectors, const char *from, int64_t row_bytes) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = (accumulator)vi_load(from + r * row_bytes + v * VEC_BYTES);
    }
}

INLINE void tile_store(const tile *t, int rows, int vectors, char *to, int64_t row_bytes) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            vi_store(to + r * row_bytes + v * VEC_BYTES, (vi)t->at[r][v]);
    }
}

/* One step of the reduction: each row's word at offset `at`, times a row of weights. */
INLINE void tile_step(tile *t, int rows, int vectors, const char *const *data, int64_t at,
                      const char *weights) {
    word_vector loaded[MAX_VECTORS];
    FOR_VECTORS(v, vectors)
        loaded[v] = shared_by(load_words(weights + v * VEC_BYTES), rows);
    FOR_ROWS(r, rows) {
        const word_vector word = broadcast_word(data[r] + at);
        if (vectors == 2) {
            multiply_add_twice(t->at[r], word, loaded);
            continue;
        }
        FOR_VECTORS(v, vectors)
            t->at[r][v] = multiply_add(t->at[r][v], word, loaded[v]);
    }
}

/* `steps` steps, two at a time, `a_step` and `b_step` bytes apart. Each pair fetches a line from
 * `ahead`, if there is one. */
INLINE void tile_steps(tile *t, int rows, int vectors, const char *const *data, int64_t at,
                       int64_t a_step, const char *b, int64_t b_step, int64_t steps,
                       const char **ahead) {
    const int64_t end = at + steps * a_step;
    if (steps % 2) {
        tile_step(t, rows, vectors, data, at, b);
        at += a_step;
        b += b_step;
    }
    for (; at != end; at = opaque(at + 2 * a_step), b += 2 * b_step) {
        if (ahead)
            __builtin_prefetch(*ahead += CACHE_LINE, 0, 2);
        tile_step(t, rows, vectors, data, at, b);
        tile_step(t, rows, vectors, data, at + a_step, b + b_step);
    }
}

INLINE void tile_add_to(const tile *t, int rows, int vectors, char *to, int64_t row_bytes) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors) {
            char *at = to + r * row_bytes + v * VEC_BYTES;
            vi_store(at, (vi)add_sums((accumulator)vi_load(at), t->at[r][v]));
        }
    }
}

#endif
