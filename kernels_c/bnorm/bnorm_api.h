/* Batch normalization, forward or backward, on any layout whose channels repeat with a period.
 *
 * A group is `period` channels that lie side by side: one channel of abx, a block of aBx16b, or all
 * channels of axb. Its elements form `runs` runs of `run_length`, in which element i belongs to the
 * group's channel i % period. Per-channel values are repeated out to `width`, a multiple of both
 * the period and a quad, so every vector is full whatever the number of channels.
 * Offsets and strides are in elements. */
#ifndef DNNB_BNORM_API_H
#define DNNB_BNORM_API_H

#include "dnnbench.h"

/* Elements `start` to `end` of some runs of some groups. `start` is a multiple of the width. */
typedef struct {
    int64_t first_group, end_group, first_run, end_run, start, end, part;
} bnorm_task;

/* Forward, `in` and `out` are src and dst, and `extra` is what flag A adds. Backward, they are
 * diff_dst and diff_src, and `extra` is A's second gradient.
 *
 * `mask` has one bit per element, and mask_stride bytes for each run of each group. `sums` has two
 * rows of `period` floats for each part of each group, and `factors` has BNORM_FACTORS such rows
 * for each group. Each thread's `work` has BNORM_WORK_ROWS rows of `width`. */
enum { BNORM_FACTORS = 4, BNORM_WORK_ROWS = 10 };

typedef struct {
    const char *src, *in;
    char *out, *extra;
    uint8_t *mask;
    float *mean, *variance, *diff_scale, *diff_shift;
    const float *scale, *shift;
    float *sums, *factors;
    dnnb_buffer work;
    const bnorm_task *tasks;
    int64_t channels, period, width, runs, run_length, run_stride, group_stride, mask_stride, parts;
    float epsilon, slope;
    int32_t uses_given_statistics, needs_sums, has_relu, streams;
} bnorm_args;

/* All three stages for whole groups, each of which stays in cache between its two passes. */
void bnorm_whole(const void *args, int64_t task, int64_t thread);
/* The same for groups so short that their sums stay in registers: a period of 1, or of a vector. */
void bnorm_planes(const void *args, int64_t task, int64_t thread);
void bnorm_blocks(const void *args, int64_t task, int64_t thread);

/* The stages one by one, for groups that are cut into parts. A task of bnorm_factors is channels
 * `start` to `end` of its groups, and adds the parts' sums in their order. */
void bnorm_sums(const void *args, int64_t task, int64_t thread);
void bnorm_factors(const void *args, int64_t task, int64_t thread);
void bnorm_apply(const void *args, int64_t task, int64_t thread);

#endif
