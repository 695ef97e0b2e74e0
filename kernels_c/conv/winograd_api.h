/* Winograd's F(4x4, 3x3), for f32 or for bytes.
 *
 * A patch is 6x6 inputs and gives 4x4 outputs. Each of its 36 transformed points meets its own
 * matrix of weights, so the middle of the algorithm is 36 independent GEMMs. Offsets are bytes. */
#ifndef DNNB_WINOGRAD_API_H
#define DNNB_WINOGRAD_API_H

#include "conv/conv_api.h"

/* `src` is the offset of the corner, which may lie in the padding. Rows and columns outside the
 * given ranges read as zero. The patch's `rows` by `columns` outputs are consecutive pixels. */
typedef struct {
    int64_t src, first_row, end_row, first_column, end_column, first_pixel, rows, columns;
} winograd_patch;

/* `points` is where the task's first patch lies among the transformed inputs. The range is of
 * vectors of input channels for winograd_transform, and of panels for winograd_multiply. */
typedef struct {
    int64_t first_patch, patches, points, first, end;
} winograd_task;

/* Point k of patch p is at k * point_stride + p * patch_stride, and `patch_rows` lists those
 * multiples. The microkernel takes `steps` steps of it.
 *
 * With `expanded`, the weights are stored transformed along one axis only, at half the size, and
 * the other axis is done on the way. That pays when few patches share weights that outgrow the
 * caches.
 *
 * A larger or deeper filter is cut into slices of 3x3 taps, which count as further channels. Each
 * slice has `patch_count` patches of its own.
 *
 * Sums start from `bias`, one value of their type per channel. Integers may have several rows of
 * those, and then `bias_rows` has each pixel's. */
typedef struct {
    dnnb_buffer src, points, products, sums, expanded;
    const char *weights, *bias;
    brgemm_microkernel microkernel;
    int64_t channels, row_stride, column_stride, point_stride, patch_stride, panel_width;
    int64_t later_slices, patch_count, steps;
    const int64_t *src_vectors, *dst_vectors, *patch_rows, *bias_rows;
    const winograd_patch *patches;
    const conv_panel *panels;
    const winograd_task *tasks;
    epilogue epilogue;
} winograd_args;

void winograd_transform(const void *args, int64_t task, int64_t thread);
void winograd_multiply(const void *args, int64_t task, int64_t thread);

#endif
