/* Where a task of a matrix multiplication keeps sums that are not yet results. */
#ifndef DNNB_MATMUL_TASK_H
#define DNNB_MATMUL_TASK_H

#include "matmul/matmul_api.h"
#include "ukernel/base.h"

enum { SUM_BYTES = 4 };

/* With one block of k, each call's panels are finished before the next begins. */
INLINE char *panel_sums(const matmul_args *args, const matmul_task *task, int64_t panel,
                        int64_t thread) {
    const int64_t kept = args->kc < args->k ? panel - task->first_panel : 0;
    return buffer_of(args->sums, thread) + kept * task->rows * args->panel_width * SUM_BYTES;
}

INLINE const char *initial_sums(const matmul_args *args, const matmul_task *task,
                                const matmul_panel *panel) {
    return args->initial + (task->initial + panel->channel) * SUM_BYTES;
}

INLINE void finish_panel(const matmul_args *args, const matmul_task *task,
                         const matmul_panel *panel, char *sums, int64_t thread) {
    const sum_block block = {
        .sums = sums,
        .width = args->panel_width,
        .first_pixel = task->first_row,
        .pixels = task->rows,
        .first_channel = panel->channel,
        .channels = panel->channels,
        .thread = thread,
    };
    args->epilogue.finish(&args->epilogue, &block);
}

#endif
