/* Winograd's algorithm, for f32 or for bytes.
 *
 * In F(4x4, 3x3) a patch is 6x6 inputs and gives 4x4 outputs. Each of its 36 transformed points
 * meets its own matrix of weights, so the middle of the algorithm is 36 independent GEMMs. Other
 * tiles are alike. A larger filter, or one with a stride, is cut into slices, which count as
 * further channels. Points are numbered by column. Offsets are bytes. */
#ifndef DNNB_WINOGRAD_API_H
#define DNNB_WINOGRAD_API_H

#include "conv/bwd_weights_api.h"

/* `src` is the offset of the corner, which may lie in the padding. Rows and columns outside the
 * given ranges read as zero. The patch's `rows` by `columns` outputs are consecutive pixels. */
typedef struct {
    int64_t src, first_row, end_row, first_column, end_column, first_pixel, rows, columns;
} winograd_patch;

/* A tensor that is transformed. `vectors` has the offset of each vector of its channels, and each
 * slice has `patch_count` of `patches`. In `points`, point k of the pth patch that is at hand lies
 * at k * point_stride + p * patch_stride. */
typedef struct {
    dnnb_buffer data, points;
    int64_t channels, row_stride, column_stride, point_stride, patch_stride, patch_count;
    const int64_t *vectors;
    const winograd_patch *patches;
} winograd_source;

/* `points` is where the task's first patch lies among the transformed inputs. The range is of
 * vectors of input channels for winograd_transform, and of panels for winograd_multiply. */
typedef struct {
    int64_t first_patch, patches, points, first, end;
} winograd_task;

/* The microkernel takes `steps` steps of a point, in which the slices lie `slice_bytes` apart.
 * `patch_rows` lists the multiples of the patch stride.
 *
 * Sums start from `bias`, one value of their type per channel. Integers may have several rows of
 * those, and then `bias_rows` has each pixel's. */
typedef struct {
    winograd_source src;
    dnnb_buffer products, sums;
    const char *weights, *bias;
    brgemm_microkernel microkernel;
    int64_t panel_width, slices, slice_bytes, steps;
    const int64_t *dst_vectors, *patch_rows, *bias_rows;
    const conv_panel *panels;
    const winograd_task *tasks;
    epilogue epilogue;
} winograd_args;

void winograd_transform(const void *args, int64_t task, int64_t thread);
void winograd_multiply(const void *args, int64_t task, int64_t thread);

/* For one slice of the filter: some patches, some vectors of input channels, some panels. The task
 * sums into copy `copy` of the result. */
typedef struct {
    int64_t slice, copy, first_patch, end_patch, first_vector, end_vector, first_panel, end_panel;
} winograd_gradient_task;

/* The weights' gradient. A patch of diff_dst takes the filter's part, and the GEMMs sum over the
 * patches, `block` at a time, into `sums`: `point_bytes` for each point, of each panel if there are
 * several blocks. The output transform, of the sums times `scales`, then gives a slice's taps.
 * `tap_rows` has for each slice and tap the first of its `rows` in a panel of the result, or -1
 * where the slice overhangs the filter. The result lies as bwd_weights_api.h says. */
typedef struct {
    winograd_source src, diff_dst;
    dnnb_buffer sums;
    bwd_weights_copies weights, bias;
    int64_t block, point_bytes, rows, panel_width;
    const float *scales;
    const int64_t *tap_rows;
    const winograd_gradient_task *tasks;
} winograd_gradient_args;

void winograd_bwd_weights(const void *args, int64_t task, int64_t thread);

#endif
