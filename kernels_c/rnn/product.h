/* The product of some rows with one panel, which is added to a block of floats. */
#ifndef DNNB_RNN_PRODUCT_H
#define DNNB_RNN_PRODUCT_H

#include "rnn/rnn_api.h"
#include "ukernel/tile.h"

enum { BLOCK = RNN_BLOCK_VECTORS * LANES, BLOCK_BYTES = RNN_BLOCK_VECTORS * VEC_BYTES };

/* Without registers for six rows of a whole panel, higher tiles take it in halves. */
enum { MOST_WIDE_ROWS = DNNB_SIX_ROW_VECTORS < RNN_BLOCK_VECTORS ? 2 : MAX_ROWS };

/* The result is `initial`, plus the product. `initial` may be the result itself. */
typedef struct {
    const char *a, *panel, *initial;
    char *result;
    const float *scales;
    int64_t a_stride, initial_stride, result_stride, steps;
} product;

INLINE void multiply_tiles(int rows, const product *p, int64_t first, int64_t tiles) {
    const int vectors = rows <= MOST_WIDE_ROWS ? RNN_BLOCK_VECTORS : RNN_BLOCK_VECTORS / 2;
    for (int64_t column = 0; column < BLOCK_BYTES; column += vectors * VEC_BYTES)
        for (int64_t row = first; row < first + tiles * rows; row += rows) {
            const char *data[MAX_ROWS];
            FOR_ROWS(r, rows)
                data[r] = p->a + (row + r) * p->a_stride;
            tile t;
            tile_clear(&t, rows, vectors);
            tile_steps(&t, rows, vectors, data, 0, WORD_BYTES, p->panel + column, BLOCK_BYTES,
                       p->steps, NULL);
            const char *initial = p->initial + row * p->initial_stride + column;
            char *result = p->result + row * p->result_stride + column;
            FOR_ROWS(r, rows) {
                FOR_VECTORS(v, vectors) {
                    vf sum = vf_load(initial + r * p->initial_stride + v * VEC_BYTES);
                    if (ACCUMULATES_FLOATS)
                        sum += (vf)t.at[r][v];
                    else
                        sum =
                            vf_fma(vf_from_int((vi)t.at[r][v]),
                                   vf_load((const char *)p->scales + column + v * VEC_BYTES), sum);
                    vf_store(result + r * p->result_stride + v * VEC_BYTES, sum);
                }
            }
        }
}

#define TILE(rows, vectors)                                                                        \
    NOINLINE void rnn_tile_##rows(const product *p, int64_t first, int64_t tiles) {                \
        multiply_tiles(rows, p, first, tiles);                                                     \
    }
#define ENTRY(rows, vectors) rnn_tile_##rows,
ROWS_TO_6(TILE, 0)

/* In tiles of even heights, since a very low one would wait for its loads. */
static void multiply(const product *p, int64_t rows) {
    static void (*const by_rows[])(const product *, int64_t, int64_t) = {ROWS_TO_6(ENTRY, 0)};
    if (rows <= MAX_ROWS) {
        by_rows[rows - 1](p, 0, 1);
        return;
    }
    const int64_t tiles = (rows + MAX_ROWS - 1) / MAX_ROWS;
    const int64_t height = rows / tiles, taller = rows % tiles;
    if (taller)
        by_rows[height](p, 0, taller);
    by_rows[height - 1](p, taller * (height + 1), tiles - taller);
}

INLINE const char *panel_of(const rnn_matrix *matrix, int64_t block, int64_t gate) {
    return matrix->panels + (block * matrix->gates + gate) * matrix->steps * BLOCK_BYTES;
}

INLINE char *row_of(const rnn_rows *rows, int64_t slot, int64_t row) {
    return rows->data + slot * rows->slot_stride + row * rows->row_stride;
}

#endif
