/* Softmax, on the lines of loops/lines_api.h. */
#ifndef DNNB_SOFTMAX_API_H
#define DNNB_SOFTMAX_API_H

#include "loops/lines_api.h"

/* Each exponential is taken once, and kept in `work` until the sum is known. That is a thread's own
 * memory with `span_work` elements for each span of a batch, or for whole rows may be shared and
 * shaped as the tensor, as an f32 dst is. Rows in several parts need it so, and keep each part's
 * maximum and sum in `statistics`. Going backward, `src` is the forward pass's dst. */
typedef struct {
    lines lines;
    const char *src, *diff_dst;
    task_tensor to;
    dnnb_buffer work;
    int64_t span_work;
    float *statistics;
    int32_t zeroes_empty_rows;
} softmax_args;

void softmax_forward(const void *args, int64_t task, int64_t thread);

/* The step after softmax_forward, for rows in several parts. */
void softmax_merge(const void *args, int64_t task, int64_t thread);

void softmax_backward(const void *args, int64_t task, int64_t thread);

#endif
