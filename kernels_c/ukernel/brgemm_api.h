/* The microkernel contract: a batch-reduce GEMM, C = initial + the sum over runs of A x B.
 *
 * C is `rows` rows by some vectors of 32-bit sums. A step of the reduction takes a fixed number of
 * bytes from each row of A, and one packed row of B. dnnbench/native/microkernels.py
 * states those sizes for each microkernel. Offsets are bytes. */
#ifndef DNNB_BRGEMM_API_H
#define DNNB_BRGEMM_API_H

#include "ukernel/epilogue_api.h"

/* `steps` adjacent steps, `offset` into each row of A, against B from step `first_step` on.
 *
 * Only ukernel/brgemm.c is given a `tail`: further bytes that do not fill a step. B has a whole
 * step for them, filled up with zeros. Nothing is read past them, so of bytes at least a word must
 * end with them. */
typedef struct {
    int64_t offset, first_step, steps, tail;
} brgemm_run;

/* Some microkernels take this many further `panels` of columns in one call. Each has the next
 * initial sums, and the rest lead from its B, its `sums` and its target to those of the next. */
typedef struct {
    int64_t panels, b, sums, target;
} brgemm_more;

/* Row i of A is at a + a_rows[i]. Its sums start from initial + i * initial_stride, and go to
 * sums + i * sum_stride, or with `folded` through the short epilogue to `target`. Without
 * `initial` it is a bare product of numbers: one run from the start, into `sums`. Such calls
 * go to a build with DNNB_BARE set, which keeps other code from competing for its registers.
 * In a matrix unit's step of B each vector's words lie together, unless `b_is_by_word`.
 *
 * The rest are hints. The microkernel may prefetch from `ahead`, which it advances, to `ahead_end`,
 * and after that from `in_cache`. With `fetches_a` those lines are of A, and would be missed.
 * The prefetching can be spread over `rows_after` more rows, which later calls will bring.
 * With `a_ahead`, each run also fetches what lies that far on in A. With `fetches_target`, a
 * tile fetches its results, or what lies `target_ahead` bytes on from them.
 * The first 24 rows for each of `even_tiles` come in fours, which lie `a_pitch` apart in A and
 * `target_pitch` in the target. */
typedef struct {
    const char *a, *b, *initial;
    const int64_t *a_rows;
    const brgemm_run *runs, *end_runs;
    char *sums;
    int64_t initial_stride, sum_stride;
    const short_epilogue *folded;
    tile_target target;
    const char *ahead, *ahead_end, *in_cache;
    int32_t fetches_a, fetches_target, b_is_by_word;
    brgemm_more more;
    int64_t rows_after, a_ahead, target_ahead, even_tiles, a_pitch, target_pitch;
} brgemm_call;

/* Computes `tiles` tiles of `rows` rows each, one after the other. `rows` is from 1 to MR. */
typedef void (*brgemm_kernel)(brgemm_call *call, int64_t rows, int64_t tiles);

/* by_vectors[v - 1] has tiles of v vectors. A step takes `a_bytes` from a row of A, and
 * `step_bytes` of B for each vector. A task calls `setup`, if there is one, before any of them. */
enum { BRGEMM_MOST_VECTORS = 4 };
typedef struct {
    brgemm_kernel by_vectors[BRGEMM_MOST_VECTORS];
    void (*setup)(int64_t a_bytes);
    int64_t mr, a_bytes, step_bytes;
} brgemm_microkernel;

/* Each microkernel's library defines these names, the second only if it needs it. */
void brgemm(brgemm_call *call, int64_t rows, int64_t tiles);
void brgemm_setup(int64_t a_bytes);

#endif
