/* The microkernel for bits where the ISA cannot count them. A step of A is a 16-byte table of the
 * distance from four bits to every nibble, and one shuffle by a vector of B's nibbles then serves
 * as many columns as the vector has bytes. Its short epilogue only converts to f32. */
#include "ukernel/brgemm_api.h"
#include "ukernel/tile.h"

/* A step adds at most 4 to a byte, so the bytes are widened only after this even number. */
enum { TABLE_BYTES = 16, STEPS_PER_BYTE = 62, BYTES_PER_LANE = 4 };

/* Takes twice each byte's count off its sum. The weights are ordered so that byte b of every lane
 * belongs to the b-th vector of channels. With `pixels`, the results go there as f32. */
INLINE void widen(const tile *t, int rows, int vectors, const char *from, int64_t from_stride,
                  char *to, int64_t to_stride, const int64_t *pixels, const int64_t *columns) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors) {
            const vu counts = (vu)t->at[r][v];
            char *results = pixels ? to + pixels[r] + columns[v] : NULL;
            UNROLL
            for (int b = 0; b < BYTES_PER_LANE; b++) {
                const int64_t column = (v * BYTES_PER_LANE + b) * VEC_BYTES;
                const vu twice = (b ? counts >> (8 * b - 1) : counts << 1) & 0x1fe;
                const vi sum = vi_load(from + r * from_stride + column) - (vi)twice;
                if (pixels)
                    vf_store(results + b * VEC_BYTES, vf_from_int(sum));
                else
                    vi_store(to + r * to_stride + column, sum);
            }
        }
    }
}

/* How far the reduction has come. */
typedef struct {
    const brgemm_run *run, *end_run;
    int64_t done;
} position;

INLINE void count(tile *t, int rows, int vectors, const char *const *data, const char *weights,
                  position *p) {
    const int64_t step_bytes = vectors * VEC_BYTES;
    for (int64_t room = STEPS_PER_BYTE; room > 0 && p->run < p->end_run;) {
        const int64_t steps = min_i64(room, p->run->steps - p->done);
        const char *nibbles = weights + (p->run->first_step + p->done) * step_bytes;
        tile_steps(t, rows, vectors, data, p->run->offset + p->done * TABLE_BYTES, TABLE_BYTES,
                   nibbles, step_bytes, steps, NULL);
        room -= steps;
        p->done += steps;
        if (p->done == p->run->steps)
            *p = (position){p->run + 1, p->end_run, 0};
    }
}

INLINE void run_tiles(int rows, int vectors, const brgemm_call *call, int64_t tiles) {
    for (int64_t row = 0, end = tiles * rows; row < end; row += rows) {
        char *sums = call->sums + row * call->sum_stride;
        int64_t so_far_stride = call->initial_stride;
        const char *data[MAX_ROWS], *so_far = call->initial + row * so_far_stride;
        FOR_ROWS(r, rows)
            data[r] = call->a + call->a_rows[row + r];
        position next = {call->runs, call->end_runs, 0};
        do {
            tile t;
            tile_clear(&t, rows, vectors);
            count(&t, rows, vectors, data, call->b, &next);
            if (next.run == next.end_run && call->folded)
                widen(&t, rows, vectors, so_far, so_far_stride, call->target.base, 0,
                      call->target.pixels + row, call->target.vectors);
            else
                widen(&t, rows, vectors, so_far, so_far_stride, sums, call->sum_stride, NULL, NULL);
            so_far = sums;
            so_far_stride = call->sum_stride;
        } while (next.run < next.end_run);
    }
}

#include "ukernel/brgemm_tiles.h"
