/* Matrix multiplication, C = A x B, driven by tables that the planner writes.
 *
 * The rows of all batches are numbered together, those that share a matrix of B side by side. A row
 * of A is adjacent in memory. B is cut into panels of columns. */
#ifndef DNNB_MATMUL_API_H
#define DNNB_MATMUL_API_H

#include "ukernel/brgemm_api.h"

/* `b` is where the panel starts within a matrix, in elements, and `parameters` where its scales
 * start within those of a matrix. The rest is as in conv_panel. */
typedef struct {
    int64_t b, parameters, channel, channels, vectors, spare_lanes, is_short, more;
    int64_t dst[4];
} matmul_panel;

/* `b` and `parameters` are where those of its matrix start, and `initial` its starting sums. */
typedef struct {
    int64_t first_row, rows, first_panel, end_panel, b, parameters, initial;
} matmul_task;

/* Element (k, n) of a panel is k * k_stride + n * n_stride elements into it; one stride is 1. It
 * stands for (element - zero) * scale. Each `group` of k has a row of scales and zeros, and those
 * rows lie `group_stride` values apart. Without `scales` or `zeros`, they are 1 and 0.
 * A kernel that reads them prefetches `ahead` bytes further on, unless that is 0. */
typedef struct {
    const char *data;
    const float *scales, *zeros;
    int64_t k_stride, n_stride, group, group_stride, ahead;
} matmul_weights;

/* Some of a panel's rows, from `first` to `end`, and zeros from there to `padded_end`. */
typedef struct {
    const matmul_weights *weights;
    int64_t b, parameters, first, end, padded_end, columns, width;
    char *packed;
} matmul_block;

/* Writes a block as the microkernel reads it. */
void matmul_pack(const matmul_block *block);

/* What matmul_gemm gives its microkernel. */
typedef struct {
    brgemm_call call;
    matmul_block block;
} matmul_call;

/* A microkernel for a few rows of f32, which takes a matmul_call and reads B from its block. For
 * 4-bit integers, the zeros of each pair of vectors lie as the even columns and then the odd. */
void matmul_gemv(brgemm_call *call, int64_t rows, int64_t tiles);

/* K is cut into blocks of `kc`, which is whole steps of `kr` elements, but for the last run's
 * `tail`. With `is_packed`, B is as the microkernel reads it. `fetches_weights` needs a panel to be
 * adjacent. With `joins_panels` the microkernel takes several panels in a call.
 *
 * Sums start from `initial`, one for each column. With `a_offset`, each element of A is that much
 * too large; the product of `ones` with B, in one block of k, then gives what to take off. */
typedef struct {
    dnnb_buffer a;
    const char *initial, *ones;
    const int64_t *a_rows;
    matmul_weights weights;
    dnnb_buffer sums, packed;
    void (*pack)(const matmul_block *block);
    brgemm_microkernel microkernel;
    int64_t k, kc, kr, b_item_bits, lanes, panel_width, a_offset, tail;
    int64_t results_ahead;
    int32_t is_packed, fetches_results, fetches_weights, joins_panels;
    const matmul_panel *panels;
    const matmul_task *tasks;
    epilogue epilogue;
} matmul_args;

/* Any product, as loops around the microkernel. */
void matmul_gemm(const void *args, int64_t task, int64_t thread);

/* A few rows or a few columns, against B with adjacent k. */
void matmul_dot(const void *args, int64_t task, int64_t thread);

/* `b` is where its matrix starts. */
typedef struct {
    int64_t first_row, end_row, b;
} matmul_outer_task;

/* All offsets are bytes. The steps lead from one k to the next. `bias` is one row, or NULL. */
typedef struct {
    const char *a, *b, *bias;
    char *c;
    const int64_t *a_rows, *c_rows;
    int64_t a_step, b_step, k, columns;
    const matmul_outer_task *tasks;
} matmul_outer_args;

/* A few terms of f32, for at least two vectors of adjacent columns. A's k need not be adjacent. */
void matmul_outer(const void *args, int64_t task, int64_t thread);

/* Makes rows of A from a source with zero points, or with scales that vary along k. Row i has them
 * from parameter_rows[i] on, one of each for every `group` of k. Offsets of rows are bytes. */
typedef struct {
    const char *from;
    char *to;
    dnnb_type from_type, to_type;
    const int64_t *from_rows, *parameter_rows;
    const float *scales, *zeros;
    int64_t rows, rows_per_task, to_stride, k, group;
} dequantize_args;

void matmul_dequantize(const void *args, int64_t task, int64_t thread);

#endif
