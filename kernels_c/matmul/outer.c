/* A product of f32 with only a few terms, whose time goes into storing the result. Its tiles move
 * along the rows, so that a few long rows are written at a time, and nothing is packed. */
#include "matmul/matmul_api.h"
#include "ukernel/tile.h"

enum { ROWS = DNNB_ROWS, VECTORS = DNNB_VECTORS, WIDTH = VECTORS * LANES };

INLINE void run_rows(int rows, const matmul_outer_args *args, const char *b, int64_t first) {
    const int64_t terms = args->k, a_step = args->a_step, b_step = args->b_step;
    const int64_t last = (args->columns - WIDTH) * (int64_t)sizeof(float);
    const char *a[ROWS], *bias = args->bias;
    char *c[ROWS];
    FOR_ROWS(r, rows) {
        a[r] = args->a + args->a_rows[first + r];
        c[r] = args->c + args->c_rows[first + r];
    }
    /* The last tile overlaps the one before it, and stores the same values again. */
    for (int64_t at = 0;; at = min_i64(at + VECTORS * VEC_BYTES, last)) {
        tile t;
        if (bias)
            tile_load(&t, rows, VECTORS, bias + at, 0);
        else
            tile_clear(&t, rows, VECTORS);
        for (int64_t k = 0; k < terms; k++)
            tile_step(&t, rows, VECTORS, a, k * a_step, b + at + k * b_step);
        FOR_ROWS(r, rows) {
            FOR_VECTORS(v, VECTORS)
                vf_store(c[r] + at + v * VEC_BYTES, t.at[r][v]);
        }
        if (at == last)
            return;
    }
}

void matmul_outer(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const matmul_outer_args *args = raw;
    const matmul_outer_task *task = &args->tasks[task_index];
    int64_t row = task->first_row;
    for (; row + ROWS <= task->end_row; row += ROWS)
        run_rows(ROWS, args, args->b + task->b, row);
    for (; row < task->end_row; row++)
        run_rows(1, args, args->b + task->b, row);
}
