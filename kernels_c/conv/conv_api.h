/* Forward and backward-data convolution, driven by tables that the planner writes.
 *
 * Output pixels that use the same filter taps form a class. A tile takes its pixels from one class,
 * so it never meets padding, and strides and dilation are only offsets. Offsets are bytes. */
#ifndef DNNB_CONV_API_H
#define DNNB_CONV_API_H

#include "ukernel/brgemm_api.h"

/* `tiles` tiles of `rows` pixels each. */
typedef struct {
    int64_t first_pixel, rows, tiles, tap_class;
} conv_strip;

/* The output channels of one tile. `is_short` says that the short epilogue can store them, and
 * `more` how many of the next panels can join it in a call of the microkernel. */
typedef struct {
    int64_t weights, channel, channels, vectors, spare_lanes, is_short, more;
    int64_t src[4], dst[4];
} conv_panel;

typedef struct {
    int64_t first_strip, end_strip, first_pixel, pixels, first_panel, end_panel;
} conv_task;

/* By class. For dwconv_wide, bit i of `columns` says whether a tile's input i is not padding. For
 * dwconv_3x3, two bits say so of the first and the last one. */
enum { CONV_HAS_FIRST = 1, CONV_HAS_LAST = 2 };
typedef struct {
    int64_t columns, stride;
} conv_window;

typedef struct {
    int64_t first, end;
} conv_span;

/* The reduction is cut into blocks whose weights stay in cache. Block k begins at step
 * k_block_steps[k], and for class c its runs begin at run_starts[c * k_blocks + k]. Sums start from
 * `initial`, one value per channel, with a row of them every initial_stride bytes for each class.
 * `next_sources`, if given, has for each task the part of the source that the next one reads first.
 * With `source_ahead`, a tile instead fetches that far past its own, and likewise `results_ahead`.
 * `even_tiles`, if given, has those of each strip, whose pixels have the two pitches.
 * With `windows` a tile's inputs lie `column_bytes` apart, and `initial_rows`, if given, has the
 * row of initial sums for each pixel. conv_dot has one block, whose steps are whole vectors.
 * `joins_panels` says that the microkernel takes several panels in a call. */
typedef struct {
    dnnb_buffer src, sums;
    const char *weights, *initial;
    brgemm_microkernel microkernel;
    int64_t initial_stride, k_blocks, panel_width, source_ahead, results_ahead, source_pitch,
        result_pitch;
    int32_t fetches_results, fetches_weights, joins_panels;
    const int64_t *src_pixels, *run_starts, *k_block_steps, *even_tiles;
    const conv_span *next_sources;
    int64_t column_bytes, turns, rounds;
    const int64_t *initial_rows;
    const conv_window *windows;
    const brgemm_run *runs;
    const conv_strip *strips;
    const conv_panel *panels;
    const conv_task *tasks;
    epilogue epilogue;
} conv_args;

/* conv_by_tap has one block of pixels, with one in each tile. Tap t multiplies `steps` steps of the
 * next row_counts[t] of the source's `rows`, into as many rows of `products`. Pixel p adds up those
 * that `uses` lists from use_starts[p] on. */
typedef struct {
    conv_args conv;
    dnnb_buffer products;
    int64_t taps, steps;
    const int64_t *rows, *row_counts, *uses, *use_starts;
} conv_by_tap_args;

void conv_by_tap(const void *args, int64_t task, int64_t thread);
void conv_gemm(const void *args, int64_t task, int64_t thread);
void dwconv(const void *args, int64_t task, int64_t thread);
void conv_dot(const void *args, int64_t task, int64_t thread);
void dwconv_3x3(const void *args, int64_t task, int64_t thread);
void dwconv_3x3_bytes(const void *args, int64_t task, int64_t thread);
void dwconv_wide(const void *args, int64_t task, int64_t thread);

#endif
