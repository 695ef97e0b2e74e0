/* The gradient of the weights in bf16, as one product for each tap. Its reduction runs over just
 * the pixels for which the tap lies inside the input, so no padding is multiplied. A is the source,
 * transposed, and B is diff_dst. Both have adjacent channels. Offsets are bytes. */
#ifndef DNNB_BWD_WEIGHTS_BY_TAP_API_H
#define DNNB_BWD_WEIGHTS_BY_TAP_API_H

#include "conv/bwd_weights_api.h"

/* Images, planes, lines and pixels. */
enum { TAP_BOX_RANK = 4 };

/* A tap's pixels are a box of these sizes, of which the task takes a range. `src` and `diff_dst`
 * are the task's first channels in the box's first pixel. `result` and `bias` count elements in the
 * copies of its slice. A negative `bias` is for tasks that leave it to others. */
typedef struct {
    int64_t box[TAP_BOX_RANK];
    int64_t first_pixel, end_pixel, src, diff_dst, rows, columns, slice, result, bias;
} tap_task;

/* `kc` pixels are packed at a time, and `packed_rows` has where each row of A then lies. A row of
 * `zeros` fills the last step. The result has panels of `panel_elements`, and `result_rows` has
 * where each of a panel's rows lies. */
typedef struct {
    const char *src, *diff_dst, *zeros;
    int64_t src_steps[TAP_BOX_RANK], diff_dst_steps[TAP_BOX_RANK];
    dnnb_buffer packed_src, packed_diff_dst, sums;
    bwd_weights_copies weights, bias;
    brgemm_microkernel microkernel;
    short_epilogue folded;
    int64_t kc, panel_elements;
    const int64_t *packed_rows, *result_rows;
    const tap_task *tasks;
} bwd_weights_by_tap_args;

void bwd_weights_by_tap(const void *args, int64_t task, int64_t thread);

#endif
