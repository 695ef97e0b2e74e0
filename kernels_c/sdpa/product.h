/* A product on the microkernel's tile, with DNNB_VECTORS vectors of columns: one panel. */
#ifndef DNNB_SDPA_PRODUCT_H
#define DNNB_SDPA_PRODUCT_H

#include "ukernel/tile.h"

enum { VECTORS = DNNB_VECTORS, WIDTH = VECTORS * LANES, PANEL_BYTES = VECTORS * VEC_BYTES };

/* The bytes from a word to that in the next row, and to that of the next step. */
typedef struct {
    const char *data;
    int64_t row_bytes, step_bytes;
} factor;

/* C = A x B. With `gains`, the old C is added, each vector times its gain. */
typedef struct {
    factor a;
    const char *b;
    char *c;
    int64_t b_bytes, c_bytes, rows, steps;
    const vf *gains;
} product;

INLINE void multiply_tile(const product *p, int64_t first, int rows) {
    const char *data[MAX_ROWS];
    FOR_ROWS(r, rows)
        data[r] = p->a.data + (first + r) * p->a.row_bytes;
    tile t;
    tile_clear(&t, rows, VECTORS);
    tile_steps(&t, rows, VECTORS, data, 0, p->a.step_bytes, p->b, p->b_bytes, p->steps, NULL);
    char *c = p->c + first * p->c_bytes;
    if (p->gains)
        FOR_VECTORS(v, VECTORS) {
            const vf gain = p->gains[v];
            FOR_ROWS(r, rows)
                t.at[r][v] = vf_fma(vf_load(c + r * p->c_bytes + v * VEC_BYTES), gain, t.at[r][v]);
        }
    tile_store(&t, rows, VECTORS, c, p->c_bytes);
}

NOINLINE void multiply(const product *given) {
    enum { FEWEST_ROWS = 4 };
    const product p = *given;
    int64_t first = 0;
    /* A last tile of one or two rows would wait for its own sums. */
    for (; p.rows - first >= MAX_ROWS + FEWEST_ROWS - 1 || p.rows - first == MAX_ROWS;
         first += MAX_ROWS)
        multiply_tile(&p, first, MAX_ROWS);
    while (first < p.rows) {
        const int64_t rows = p.rows - first > MAX_ROWS ? FEWEST_ROWS : p.rows - first;
        UNROLL
        for (int height = 1; height < MAX_ROWS; height++)
            if (rows == height)
                multiply_tile(&p, first, height);
        first += rows;
    }
}

#endif
