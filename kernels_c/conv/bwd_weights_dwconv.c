/* The gradient of depthwise weights. A tile is some taps by one, two or four vectors of channels.
 * Both operands have the same pieces, but for their offsets. DNNB_SOURCE and DNNB_GRADIENT are
 * their types. */
#include "conv/bwd_weights_task.h"
#include "simd/convert.h"
#include "ukernel/tile.h"

enum { MOST_TAPS = 5 };

/* One group of taps of a few pieces, over a block. */
typedef struct {
    const bwd_weights_args *args;
    const bwd_weights_block *block;
    const int64_t *tap_offsets, *masks;
    int64_t piece, mask_stride;
    float *weights, *bias;
} sweep;

typedef struct {
    const char *gradients, *data[MOST_TAPS];
    int64_t lanes, src_gap, diff_dst_gap;
} operands;

INLINE void add_lanes(float *to, vf sum, int64_t lanes) {
    vf_store_as(DNNB_F32, to, vf_load_as(DNNB_F32, to, lanes) + sum, lanes);
}

/* The row after the taps sums the bias. */
INLINE void add_strip(tile *t, int taps, int vectors, const operands *o,
                      const bwd_weights_args *args, const conv_strip *strip, int64_t mask) {
    const int64_t *src_pixels = args->src_pixels, *diff_dst_pixels = args->diff_dst_pixels;
    const int64_t end = strip->first_pixel + strip->tiles;
    for (int64_t pixel = strip->first_pixel; pixel < end; pixel++) {
        vf gradients[MAX_VECTORS];
        FOR_VECTORS(v, vectors) {
            const char *at = o->gradients + diff_dst_pixels[pixel] + v * o->diff_dst_gap;
            gradients[v] = vf_load_as(DNNB_GRADIENT, at, o->lanes);
            t->at[taps][v] += gradients[v];
        }
        FOR_ROWS(r, taps)
            if (mask >> r & 1)
                FOR_VECTORS(v, vectors) {
                    const char *at = o->data[r] + (src_pixels[pixel] + v * o->src_gap);
                    t->at[r][v] =
                        vf_fma(vf_load_as(DNNB_SOURCE, at, o->lanes), gradients[v], t->at[r][v]);
                }
    }
}

/* Four pieces are adjacent. */
INLINE int64_t gap_of(const bwd_weights_piece *first, int vectors, dnnb_type type) {
    return vectors == MAX_VECTORS ? LANES * type_bytes(type)
                                  : first[vectors - 1].offset - first->offset;
}

/* A single vector may be partial. The sums stay in registers from one class of pixels to the next.
 */
INLINE void sum_taps(int taps, int vectors, const sweep *s) {
    const bwd_weights_args *args = s->args;
    const bwd_weights_piece *src = args->src_pieces + s->piece;
    const bwd_weights_piece *diff_dst = args->diff_dst_pieces + s->piece;
    operands o = {
        .gradients = args->diff_dst + diff_dst->offset,
        .lanes = vectors > 1 ? LANES : src->lanes,
        .src_gap = gap_of(src, vectors, DNNB_SOURCE),
        .diff_dst_gap = gap_of(diff_dst, vectors, DNNB_GRADIENT),
    };
    FOR_ROWS(r, taps)
        o.data[r] = args->src + src->offset + s->tap_offsets[r];

    tile t;
    tile_clear(&t, taps + 1, vectors);
    const int64_t all_taps = (1 << taps) - 1;
    for (int64_t i = s->block->first_strip; i < s->block->end_strip; i++) {
        const conv_strip *strip = &args->strips[i];
        const int64_t mask = s->masks[strip->tap_class * s->mask_stride];
        if (mask == all_taps)
            add_strip(&t, taps, vectors, &o, args, strip, all_taps);
        else if (vectors > 1 && mask == all_taps - 1)
            add_strip(&t, taps, vectors, &o, args, strip, all_taps - 1);
        else if (vectors > 1 && mask == all_taps >> 1)
            add_strip(&t, taps, vectors, &o, args, strip, all_taps >> 1);
        else if (mask || s->bias)
            add_strip(&t, taps, vectors, &o, args, strip, mask);
    }
    FOR_VECTORS(v, vectors) {
        FOR_ROWS(r, taps)
            add_lanes(s->weights + r * args->panel_width + src[v].lane, t.at[r][v], o.lanes);
        if (s->bias)
            add_lanes(s->bias + src[v].lane, t.at[taps][v], o.lanes);
    }
}

INLINE void sum_any(int taps, int64_t vectors, const sweep *s) {
    if (vectors == 1)
        sum_taps(taps, 1, s);
    else if (vectors == 2)
        sum_taps(taps, 2, s);
    else
        sum_taps(taps, DNNB_SIX_ROW_VECTORS, s);
}

#define TILE(taps)                                                                                 \
    NOINLINE void sum_##taps##_taps(int64_t vectors, const sweep *s) { sum_any(taps, vectors, s); }
// clang-format off
TILE(1) TILE(2) TILE(3) TILE(4) TILE(5)
static void (*const TILES[MOST_TAPS + 1])(int64_t, const sweep *) = {
    NULL, sum_1_taps, sum_2_taps, sum_3_taps, sum_4_taps, sum_5_taps,
};
// clang-format on

/* How many of the pieces from this one on make a tile. Only a panel of adjacent ones has four. */
INLINE int64_t vectors_at(const bwd_weights_piece *piece, int64_t left) {
    const bwd_weights_piece *last = piece + left - 1;
    if (left == MAX_VECTORS && last->lane + last->lanes == MAX_VECTORS * LANES)
        return MAX_VECTORS;
    return left > 1 && piece[0].lanes + piece[1].lanes == 2 * LANES ? 2 : 1;
}

static void run_panel(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel,
                      const bwd_weights_block *block) {
    const int64_t end_piece = args->panels[panel].end_piece, at_once = args->tile_rows;
    sweep s = {.args = args, .block = block, .mask_stride = (args->rows + at_once - 1) / at_once};
    for (s.piece = args->panels[panel].first_piece; s.piece < end_piece;) {
        const int64_t vectors = vectors_at(args->src_pieces + s.piece, end_piece - s.piece);
        s.bias = bias_row(args, task, panel);
        s.masks = args->tap_masks;
        for (int64_t tap = 0; tap < args->rows; tap += at_once, s.masks++, s.bias = NULL) {
            s.tap_offsets = args->tap_offsets + tap;
            s.weights = weight_row(args, task, panel, tap);
            TILES[min_i64(at_once, args->rows - tap)](vectors, &s);
        }
        s.piece += vectors;
    }
}

void bwd_weights_dwconv(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bwd_weights_args *args = raw;
    const bwd_weights_task *task = &args->tasks[task_index];
    clear_panels(args, task);
    for (int64_t i = task->first_block; i < task->end_block; i++)
        for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
            run_panel(args, task, panel, &args->blocks[i]);
}
