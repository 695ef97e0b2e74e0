/* Layer and group normalization, on the lines of loops/lines_api.h. */
#ifndef DNNB_NORM_API_H
#define DNNB_NORM_API_H

#include "loops/lines_api.h"

/* Each line is one whole row. Only a build with DNNB_SHIFTS reads `shift`. With DNNB_RMS `mean` is
 * null, and both statistics are if they are neither given nor wanted. Going backward, each task
 * adds up its own gradients of the scale and the shift, if `sums` is set: by gradient, task and
 * channel. */
typedef struct {
    lines lines;
    const char *src, *diff_dst;
    task_tensor to;
    const float *scale, *shift;
    float *mean, *variance, *sums;
    int64_t task_count;
    float epsilon;
    int32_t has_given_statistics;
} lnorm_args;

void lnorm_forward(const void *args, int64_t task, int64_t thread);
void lnorm_backward(const void *args, int64_t task, int64_t thread);

/* A group normalization is a reduction, then one of these, and then a map with their factors. Task
 * t takes the groups from cuts[t] to cuts[t + 1], counted through all images.
 *
 * `sums` are those of reduce_args: `image_sums` for each image, `members` for each group, and each
 * of counts[part] terms. There are `image_factors` of each factor for an image. Forward, dst is
 * (src - centres) gains + shifts. Backward, diff_src is (src - centres) slopes + shifts + diff_dst
 * gains. `diff_scale` and `diff_shift` are by image and channel. */
typedef struct {
    const int64_t *cuts, *counts;
    const float *sums, *scale, *shift;
    float *mean, *variance, *centres, *gains, *shifts, *slopes, *diff_scale, *diff_shift;
    int64_t groups, group_channels, group_size, members, image_sums, results, parts, image_factors;
    float epsilon;
} gnorm_args;

/* Without `sums` it reads the statistics. */
void gnorm_forward_factors(const void *args, int64_t task, int64_t thread);
void gnorm_backward_factors(const void *args, int64_t task, int64_t thread);

#endif
