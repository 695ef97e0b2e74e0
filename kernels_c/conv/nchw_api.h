/* A convolution without padding from abx to abx, summed in f32. The tile's roles are swapped: its
 * vectors run along the pixels and its rows are output channels, so nothing is transposed. Offsets
 * are bytes. */
#ifndef DNNB_NCHW_API_H
#define DNNB_NCHW_API_H

#include "ukernel/epilogue_api.h"

/* `src` and `dst` are the places of its first pixel in channel 0. */
typedef struct {
    int64_t src, dst, pixels, first_output, end_output;
} nchw_task;

/* A `plane` counts pixels. The weights lie by output channel, `weight_stride` apart. With
 * `reads_in_place`, only a partial panel of pixels is packed, and not even that for the first
 * `overread_inputs`, whose spare lanes fall in the planes that follow. A filter or a stride brings
 * two tables: an input is then one tap of a channel, pixel p reads it at pixel_offsets[p] +
 * input_offsets[input], and a task's `src` is its first p. */
typedef struct {
    const char *src, *weights;
    const float *bias;
    char *dst;
    dnnb_buffer packed;
    int64_t inputs, plane, weight_stride, reads_in_place, overread_inputs, fetches_planes;
    const int64_t *pixel_offsets, *input_offsets;
    const nchw_task *tasks;
    short_epilogue folded;
} nchw_args;

void conv_nchw(const void *args, int64_t task, int64_t thread);

/* For 1x1 filters with very few outputs. `packed` holds a task's sums. With `fetches_planes`, the
 * next few are prefetched. */
enum { NCHW_MOST_STREAMED_OUTPUTS = 2 };
void conv_nchw_streaming(const void *args, int64_t task, int64_t thread);

/* For 1x1 filters with very few inputs, without a sum. A task has at least one vector of pixels. */
enum { NCHW_MOST_SPREAD_INPUTS = 3 };
void conv_nchw_spreading(const void *args, int64_t task, int64_t thread);

/* Depthwise. A task is one plane, whose rows it copies to their places in `padded`, among zeros. A
 * vector of outputs then reads tap t at its `src` + tap_offsets[t]. The list of vectors goes on to
 * the end of its last tile. */
typedef struct {
    int64_t src, dst, lanes;
} dwconv_nchw_vector;

typedef struct {
    const char *src;
    const float *weights, *bias;
    char *dst;
    dnnb_buffer padded;
    int64_t channels, taps, row_length, row_count, vector_count, dst_plane_bytes;
    const int64_t *rows, *tap_offsets;
    const dwconv_nchw_vector *vectors;
    short_epilogue folded;
} dwconv_nchw_args;

void dwconv_nchw(const void *args, int64_t task, int64_t thread);

#endif
