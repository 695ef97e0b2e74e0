/* The gradient of the weights: a GEMM whose reduction runs over pixels and minibatch.
 *
 * The pixels are cut into slices. Each slice sums into its own copy of the result, and
 * bwd_weights_merge adds the copies in their order, so the result does not depend on timing.
 * A copy is laid out as (panel, row, lane), where a row is one input channel of one tap.
 * Where few outputs would leave lanes idle, src and diff_dst change places. Offsets are bytes. */
#ifndef DNNB_BWD_WEIGHTS_API_H
#define DNNB_BWD_WEIGHTS_API_H

#include "conv/conv_api.h"

enum { BWD_WEIGHTS_BLOCK_ROWS = 32, BWD_WEIGHTS_TALL_ROWS = 8 };

/* At most one vector of adjacent elements of a pixel, and the lane where they go when packed. */
typedef struct {
    int64_t offset, lanes, lane;
} bwd_weights_piece;

/* Up to BWD_WEIGHTS_BLOCK_ROWS rows, which are packed together. They count only for the pixels in
 * which their taps lie inside the input: those of `selection`. */
typedef struct {
    int64_t first_piece, end_piece, first_row, rows, selection;
} bwd_weights_row_block;

typedef struct {
    int64_t first_piece, end_piece, vectors;
} bwd_weights_panel;

/* Pixels, counted from the start of their block. */
typedef struct {
    int64_t first, count;
} bwd_weights_range;

/* As many pixels as are packed at a time. The strips, of one pixel a tile, give their classes. */
typedef struct {
    int64_t first_strip, end_strip, first_pixel, pixels;
} bwd_weights_block;

/* The task owns rows first_row to end_row of its panels, in its slice's copy. */
typedef struct {
    int64_t slice, first_block, end_block, first_panel, end_panel, src;
    int64_t first_row_block, end_row_block, first_row, end_row;
} bwd_weights_task;

/* Slice 0 sums into `first`, and slice s into `others` + (s - 1) * `floats`. */
typedef struct {
    float *first, *others;
    int64_t floats, slices;
} bwd_weights_copies;

/* The ranges of block b and selection s begin at range_starts[b * selections + s].
 * With `row_blocks_are_disjoint` each row is in one row block, so the first block can overwrite it.
 * An operand without a table of packed pixels is read in place. It is then f32, and each row
 * block's or panel's elements are adjacent, or the source's lie at `row_offsets`. `tile_rows` of
 * BWD_WEIGHTS_TALL_ROWS are for narrow panels, and row blocks of whole tiles. The tiles may fetch
 * the source's next row block and diff_dst's next block, for which the tables of pixels go on for
 * one more block. In bf16 a step takes two pixels, which count as one here. Both operands are then
 * packed, and their tables have two entries for each step. `pair_masks` clears the second if it is
 * not real. bwd_weights_dwconv has no row blocks. It takes its pieces from the panels, and its taps
 * `tile_rows` at a time: bit i of tap_masks[class * groups + g] says whether a class has tap i of
 * group g. bwd_weights_dwconv_3x3 has instead the strips, runs and windows of dwconv_3x3. */
typedef struct {
    const char *src, *diff_dst;
    dnnb_type src_type, diff_dst_type;
    dnnb_buffer packed_src, packed_diff_dst;
    bwd_weights_copies weights, bias;
    int64_t rows, panel_width, selections, tile_rows, row_blocks_are_disjoint;
    int32_t fetches_src, fetches_diff_dst;
    int64_t column_bytes, diff_dst_column_bytes;
    const int64_t *packed_src_pixels, *packed_diff_dst_pixels, *run_starts;
    const brgemm_run *runs;
    const conv_window *windows;
    const int64_t *src_pixels, *diff_dst_pixels, *range_starts, *tap_offsets, *tap_masks,
        *pair_masks, *row_offsets;
    const bwd_weights_piece *src_pieces, *diff_dst_pieces;
    const bwd_weights_row_block *row_blocks;
    const bwd_weights_panel *panels;
    const bwd_weights_range *ranges;
    const bwd_weights_block *blocks;
    const conv_strip *strips;
    const bwd_weights_task *tasks;
} bwd_weights_args;

/* With the operands exchanged, the bias is summed apart: an even share of the pixels by each task,
 * into that task's copy. A piece's lane is its first channel. */
typedef struct {
    const char *diff_dst;
    dnnb_type type;
    int64_t pixel_count, piece_count;
    const int64_t *pixels;
    const bwd_weights_piece *pieces;
    bwd_weights_copies sums;
} bwd_weights_bias_args;

void bwd_weights_bias(const void *args, int64_t task, int64_t thread);

enum { BWD_WEIGHTS_MERGE_FLOATS = 4096 };

void bwd_weights_gemm(const void *args, int64_t task, int64_t thread);
void bwd_weights_groups(const void *args, int64_t task, int64_t thread);
void bwd_weights_dwconv(const void *args, int64_t task, int64_t thread);
void bwd_weights_dwconv_3x3(const void *args, int64_t task, int64_t thread);

/* Its arguments are a bwd_weights_copies. A task adds BWD_WEIGHTS_MERGE_FLOATS. */
void bwd_weights_merge(const void *args, int64_t task, int64_t thread);

#endif
