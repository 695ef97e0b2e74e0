/* An operand is read in place, or packed a block of pixels at a time. Packing serves every
 * type and layout, and keeps pixels that are a power of two apart out of the same cache sets. */
#define DNNB_MAY_FLUSH_BF16

#include "conv/bwd_weights_tiles.h"

static void add_pixels(float *to, operand from, int64_t pixels, int64_t vectors) {
    enum { CHAINS = 4 };
    for (int64_t v = 0; v < vectors; v++) {
        const char *column = from.base + v * VEC_BYTES;
        vf sums[CHAINS] = {{0}, {0}, {0}, {0}};
        int64_t pixel = 0;
        for (; pixel + CHAINS <= pixels; pixel += CHAINS) {
            UNROLL
            for (int i = 0; i < CHAINS; i++)
                sums[i] += sum_of_step(column + from.pixels[pixel + i]);
        }
        for (; pixel < pixels; pixel++)
            sums[0] += sum_of_step(column + from.pixels[pixel]);
        vf_store(to + v * LANES, vf_load(to + v * LANES) + sums[0] + sums[1] + sums[2] + sums[3]);
    }
}

INLINE char *packed_panel(const bwd_weights_args *args, const bwd_weights_task *task,
                          const bwd_weights_block *block, int64_t panel, int64_t thread) {
    return buffer_of(args->packed_diff_dst, thread) +
           (panel - task->first_panel) * block->pixels * args->panel_width * WORD_BYTES;
}

INLINE operand gradients_of(const bwd_weights_args *args, const bwd_weights_task *task,
                            const bwd_weights_block *block, int64_t panel, int64_t thread) {
    if (args->packed_diff_dst_pixels)
        return (operand){packed_panel(args, task, block, panel, thread),
                         args->packed_diff_dst_pixels};
    return (operand){args->diff_dst + args->diff_dst_pieces[args->panels[panel].first_piece].offset,
                     args->diff_dst_pixels + block->first_pixel};
}

INLINE const int64_t *pair_masks(const bwd_weights_args *args, int64_t step) {
    return PIXELS_PER_STEP > 1 ? args->pair_masks + step : NULL;
}

static void pack_gradients(const bwd_weights_args *args, const bwd_weights_task *task,
                           const bwd_weights_block *block, int64_t thread) {
    for (int64_t i = task->first_panel; i < task->end_panel; i++) {
        const bwd_weights_panel *panel = &args->panels[i];
        const packing p = {args->diff_dst,
                           args->diff_dst_pixels + block->first_pixel * PIXELS_PER_STEP,
                           pair_masks(args, block->first_pixel),
                           block->pixels,
                           packed_panel(args, task, block, i, thread),
                           args->panel_width * WORD_BYTES};
        pack(args->diff_dst_type, p, args->diff_dst_pieces + panel->first_piece,
             args->diff_dst_pieces + panel->end_piece);
    }
}

static operand row_block_source(const bwd_weights_args *args, const bwd_weights_task *task,
                                const bwd_weights_block *block,
                                const bwd_weights_row_block *row_block, const product *p,
                                int64_t thread) {
    const char *src = args->src + task->src;
    const int64_t *pixels = args->src_pixels + block->first_pixel * PIXELS_PER_STEP;
    if (!args->packed_src_pixels)
        return (operand){src + args->src_pieces[row_block->first_piece].offset, pixels};
    char *packed = buffer_of(args->packed_src, thread);
    for (const bwd_weights_range *range = p->first_range; range < p->end_range; range++)
        pack(args->src_type,
             (packing){src, pixels + range->first * PIXELS_PER_STEP,
                       pair_masks(args, block->first_pixel + range->first), range->count,
                       packed + range->first * ROW_BLOCK_BYTES, ROW_BLOCK_BYTES},
             args->src_pieces + row_block->first_piece, args->src_pieces + row_block->end_piece);
    return (operand){packed, args->packed_src_pixels};
}

/* After a block's last row block comes the next block's first. */
static wanted row_block_after(const bwd_weights_args *args, const bwd_weights_task *task,
                              const bwd_weights_block *block,
                              const bwd_weights_row_block *row_block) {
    const bool is_last = ++row_block == args->row_blocks + task->end_row_block;
    row_block = is_last ? args->row_blocks + task->first_row_block : row_block;
    const int64_t step = block->first_pixel + is_last * block->pixels;
    const bwd_weights_piece *pieces = args->src_pieces;
    return (wanted){{args->src + task->src, args->src_pixels + step * PIXELS_PER_STEP},
                    pieces + row_block->first_piece,
                    pieces + (args->fetches_src ? row_block->end_piece : row_block->first_piece)};
}

static wanted block_after(const bwd_weights_args *args, const bwd_weights_task *task,
                          const bwd_weights_block *block) {
    const int64_t step = block->first_pixel + block->pixels;
    const bwd_weights_piece *pieces = args->diff_dst_pieces;
    const int64_t end = args->panels[task->end_panel - 1].end_piece;
    return (wanted){
        {args->diff_dst, args->diff_dst_pixels + step * PIXELS_PER_STEP},
        pieces + (args->fetches_diff_dst ? args->panels[task->first_panel].first_piece : end),
        pieces + end};
}

static void run_row_block(const bwd_weights_args *args, const bwd_weights_task *task,
                          int64_t block_index, const bwd_weights_row_block *row_block,
                          wanted *next_block, int64_t thread) {
    const bwd_weights_block *block = &args->blocks[block_index];
    const int64_t *starts =
        args->range_starts + block_index * args->selections + row_block->selection;
    product p = {
        .row_bytes = args->panel_width * SUM_BYTES,
        .is_packed = args->packed_src_pixels && args->packed_diff_dst_pixels,
        .next_row_block = row_block_after(args, task, block, row_block),
        .next_block = *next_block,
        .first_range = args->ranges + starts[0],
        .end_range = args->ranges + starts[1],
        .overwrites = args->row_blocks_are_disjoint && block_index == task->first_block,
    };
    if (p.first_range == p.end_range && !p.overwrites)
        return;
    const operand src = row_block_source(args, task, block, row_block, &p, thread);
    const bool is_one_step = p.end_range == p.first_range + 1 && p.first_range->count == 1;
    const int64_t tiles = (row_block->rows + args->tile_rows - 1) / args->tile_rows;
    const int64_t rows = row_block->rows / tiles, taller = row_block->rows % tiles;
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++) {
        const int64_t vectors = args->panels[panel].vectors;
        p.src = src;
        p.rows = args->row_offsets ? args->row_offsets + row_block->first_row : NULL;
        p.diff_dst = gradients_of(args, task, block, panel, thread);
        p.result = (char *)weight_row(args, task, panel, row_block->first_row);
        if (is_one_step && p.overwrites && !p.rows) {
            run_one_step(&p, row_block->rows, vectors);
        } else if (HAS_ROOM && !p.rows && row_block->rows > MAX_ROWS && vectors <= 2) {
            bwd_weights_tile_narrow(&p, row_block->rows, vectors);
        } else if (PIXELS_PER_STEP == 1 && args->tile_rows == BWD_WEIGHTS_TALL_ROWS) {
            bwd_weights_tile_tall(&p, row_block->rows);
        } else {
            if (taller)
                TILES[vectors - 1][rows](&p, taller);
            TILES[vectors - 1][rows - 1](&p, tiles - taller);
        }
    }
    *next_block = p.next_block;
}

/* Lanes past the last channel sum zero times the source: NaN, if that is infinite. */
static void clear_spare_lanes(const bwd_weights_args *args, const bwd_weights_task *task,
                              int64_t panel) {
    const bwd_weights_piece *last = &args->diff_dst_pieces[args->panels[panel].end_piece - 1];
    const int64_t channels = last->lane + last->lanes, lanes = channels % LANES;
    for (int64_t row = task->first_row; lanes && row < task->end_row; row++) {
        weight_sum *at = weight_row(args, task, panel, row) + channels - lanes;
        const vf sums = vf_load_as((dnnb_type)SUM_TYPE, at, LANES);
        store_sum((char *)at, 0, vf_select(vi_lane_numbers() < (int32_t)lanes, sums, (vf){0}),
                  true);
    }
}

void bwd_weights_gemm(const void *raw, int64_t task_index, int64_t thread) {
    const bwd_weights_args *args = raw;
    const bwd_weights_task *task = &args->tasks[task_index];
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++) {
        if (!args->row_blocks_are_disjoint ||
            args->panels[panel].vectors * LANES < args->panel_width)
            clear_rows(args, task, panel, task->first_row, task->end_row - task->first_row);
        clear_bias(args, task, panel);
    }
    for (int64_t block = task->first_block; block < task->end_block; block++) {
        const bwd_weights_block *pixels = &args->blocks[block];
        if (args->packed_diff_dst_pixels)
            pack_gradients(args, task, pixels, thread);
        wanted next_block = block_after(args, task, pixels);
        for (int64_t row_block = task->first_row_block; row_block < task->end_row_block;
             row_block++)
            run_row_block(args, task, block, &args->row_blocks[row_block], &next_block, thread);
        for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
            if (bias_row(args, task, panel))
                add_pixels(bias_row(args, task, panel),
                           gradients_of(args, task, pixels, panel, thread), pixels->pixels,
                           args->panels[panel].vectors);
    }
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
        clear_spare_lanes(args, task, panel);
}
