/* The part of the result that a task of the weights' gradient owns. */
#ifndef DNNB_BWD_WEIGHTS_TASK_H
#define DNNB_BWD_WEIGHTS_TASK_H

#include "conv/bwd_weights_api.h"
#include "ukernel/base.h"

/* Sums that are stored once, and never added to, can be rounded as they are stored. */
#ifdef DNNB_GIVES_BF16
typedef uint16_t weight_sum;
#else
typedef float weight_sum;
#endif

INLINE float *copy_of(const bwd_weights_copies *copies, int64_t slice) {
    return slice == 0 ? copies->first : copies->others + (slice - 1) * copies->floats;
}

INLINE weight_sum *weight_row(const bwd_weights_args *args, const bwd_weights_task *task,
                              int64_t panel, int64_t row) {
    return (weight_sum *)copy_of(&args->weights, task->slice) +
           (panel * args->rows + row) * args->panel_width;
}

/* The task with a panel's first row also sums its bias. */
INLINE float *bias_row(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel) {
    if (!args->bias.first || task->first_row > 0)
        return NULL;
    return copy_of(&args->bias, task->slice) + panel * args->panel_width;
}

INLINE void clear_bias(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel) {
    float *bias = bias_row(args, task, panel);
    if (bias)
        memset(bias, 0, (size_t)args->panel_width * sizeof(float));
}

INLINE void clear_rows(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel,
                       int64_t first_row, int64_t rows) {
    memset(weight_row(args, task, panel, first_row), 0,
           (size_t)(rows * args->panel_width) * sizeof(weight_sum));
}

/* For a task that owns all rows. */
INLINE void clear_panels(const bwd_weights_args *args, const bwd_weights_task *task) {
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++) {
        clear_rows(args, task, panel, 0, args->rows);
        clear_bias(args, task, panel);
    }
}

#endif
