/* Softmax and the elementary functions in f64, on tensors of one dense layout. */
#ifndef DNNB_DOUBLES_API_H
#define DNNB_DOUBLES_API_H

#include "loops/lines_api.h"

/* Task t takes the elements from cuts[t] to cuts[t + 1]. */
typedef struct {
    double *doubles;
    float *floats;
    const int64_t *cuts;
    int32_t widens;
} doubles_convert_args;

void doubles_convert(const void *args, int64_t task, int64_t thread);

/* With `diff_dst`, the result is that times the function's derivative. */
typedef struct {
    const double *src, *diff_dst;
    double *result;
    const int64_t *cuts;
    post_op_kind kind;
    double alpha, beta;
} doubles_eltwise_args;

void doubles_eltwise(const void *args, int64_t task, int64_t thread);

/* With `diff_dst` it goes backward, and `src` is the forward pass's dst. Lines have one part. */
typedef struct {
    lines lines;
    const double *src, *diff_dst;
    double *result;
    int32_t is_row, is_log, zeroes_empty_rows;
} doubles_softmax_args;

void doubles_softmax(const void *args, int64_t task, int64_t thread);

#endif
