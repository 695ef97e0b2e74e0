/* The microkernel of Arm's i8mm and bf16: pairs of rows of A against pairs of columns of B. Rows
 * are read where they lie, and paired as they are loaded. */
#include "simd/mmla.h"
#include "ukernel/brgemm_api.h"
#include "ukernel/finish.h"

enum { ROW_PAIRS = MAX_ROWS / 2, COLUMN_PAIRS = 2 * MAX_VECTORS };

#define FOR_PAIRS(i, count)                                                                        \
    UNROLL                                                                                         \
    for (int i = 0; i < COLUMN_PAIRS; i++)                                                         \
        if (i < (count))

typedef struct {
    vi at[ROW_PAIRS][COLUMN_PAIRS];
} blocks;

INLINE void add_step(blocks *sums, int pairs, int vectors, const vi *rows, const char *b) {
    FOR_PAIRS(c, 2 * vectors) {
        const vi columns = vi_load(b + c * VEC_BYTES);
        FOR_ROWS(r, pairs) {
            sums->at[r][c] = mmla(sums->at[r][c], rows[r], columns);
            PIN(sums->at[r][c]);
        }
    }
}

/* An odd last row is paired with itself. */
INLINE int partner(int pair, int rows) { return 2 * pair + (2 * pair + 1 < rows); }

INLINE void add_run(blocks *sums, int rows, int vectors, const char *const *data,
                    const brgemm_run *run, const char *b) {
    const int pairs = (rows + 1) / 2;
    const int64_t step_bytes = 2 * vectors * VEC_BYTES, end = run->offset + run->steps * MMLA_BYTES;
    int64_t at = run->offset;
    for (b += run->first_step * step_bytes; at != end;
         at = opaque(at + MMLA_BYTES), b += step_bytes) {
        vi paired[MAX_ROWS];
        FOR_ROWS(r, pairs)
            paired[r] = load_halves(data[2 * r] + at, data[partner(r, rows)] + at);
        add_step(sums, pairs, vectors, paired, b);
    }
}

/* The initial sums come last, since bfmmla rounds more coarsely than an addition does. */
INLINE void gather(tile *t, const blocks *sums, int rows, int vectors, const char *initial,
                   int64_t stride) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors) {
            const vi left = sums->at[r / 2][2 * v], right = sums->at[r / 2][2 * v + 1];
            t->at[r][v] = (accumulator)(r % 2 ? high_halves(left, right) : low_halves(left, right));
            if (!DNNB_BARE)
                t->at[r][v] = add_sums(t->at[r][v],
                                       (accumulator)vi_load(initial + r * stride + v * VEC_BYTES));
        }
    }
}

INLINE void run_tiles(int rows, int vectors, brgemm_call *call, int64_t tiles) {
    for (int64_t row = 0; row < tiles * rows; row += rows) {
        const char *data[MAX_ROWS];
        FOR_ROWS(r, rows)
            data[r] = call->a + call->a_rows[row + r];
        blocks sums;
        FOR_ROWS(r, (rows + 1) / 2) {
            FOR_PAIRS(c, 2 * vectors)
            sums.at[r][c] = (vi){0};
        }
        for (const brgemm_run *run = call->runs; run < call->end_runs; run++)
            add_run(&sums, rows, vectors, data, run, call->b);
        tile t;
        gather(&t, &sums, rows, vectors,
               DNNB_BARE ? NULL : call->initial + row * call->initial_stride, call->initial_stride);
        tile_target to = call->target;
        to.pixels += row;
        if (!DNNB_BARE && call->folded)
            tile_finish(&t, rows, vectors, call->folded, to);
        else
            tile_store(&t, rows, vectors, call->sums + row * call->sum_stride, call->sum_stride);
    }
}

#include "ukernel/brgemm_tiles.h"
