/* The gradient of depthwise weights. A tile is some taps by one or two vectors of channels. Here a
 * piece's `to` is its lane in the panel, and both operands have the same pieces but for `from`. */
#include "conv/gradient_task.h"
#include "simd/convert.h"
#include "ukernel/tile.h"

enum { MOST_TAPS = 5 };

typedef struct {
    const gradient_args *args;
    const conv_strip *strip;
    const conv_run *runs;
    int64_t piece;
    float *weights, *bias;
} sweep;

INLINE void add_lanes(float *to, vf sum, int64_t lanes) {
    vf_store_as(DNNB_F32, to, vf_load_as(DNNB_F32, to, lanes) + sum, lanes);
}

/* A single vector may be partial. */
INLINE void sum_taps(int taps, int vectors, dnnb_type src_type, dnnb_type diff_dst_type,
                     const sweep *s) {
    const gradient_args *args = s->args;
    const gradient_piece *src = args->src_pieces + s->piece;
    const gradient_piece *diff_dst = args->diff_dst_pieces + s->piece;
    const int64_t lanes = vectors == 2 ? LANES : src->lanes;
    const int64_t src_gap = src[vectors - 1].from - src->from;
    const int64_t diff_dst_gap = diff_dst[vectors - 1].from - diff_dst->from;
    const char *gradients = args->diff_dst + diff_dst->from, *data[MOST_TAPS];
    FOR_ROWS(r, taps)
        data[r] = args->src + src->from + s->runs[r].src;

    /* The row after the taps sums the bias. */
    tile t;
    tile_clear(&t, taps + 1, vectors);
    const int64_t end = s->strip->first_pixel + s->strip->tiles;
    for (int64_t pixel = s->strip->first_pixel; pixel < end; pixel++) {
        FOR_VECTORS(v, vectors) {
            const int64_t at = args->src_pixels[pixel] + v * src_gap;
            const vf gradient = vf_load_as(
                diff_dst_type, gradients + args->diff_dst_pixels[pixel] + v * diff_dst_gap, lanes);
            FOR_ROWS(r, taps)
                t.at[r][v] =
                    vf_fma(vf_load_as(src_type, data[r] + at, lanes), gradient, t.at[r][v]);
            t.at[taps][v] += gradient;
        }
    }
    FOR_VECTORS(v, vectors) {
        FOR_ROWS(r, taps)
            add_lanes(s->weights + s->runs[r].first_step * args->panel_width + src[v].to,
                      t.at[r][v], lanes);
        if (s->bias)
            add_lanes(s->bias + src[v].to, t.at[taps][v], lanes);
    }
}

INLINE void sum_any(int taps, int64_t vectors, const sweep *s) {
    const dnnb_type src = s->args->src_type, diff_dst = s->args->diff_dst_type;
    if (vectors == 1)
        sum_taps(taps, 1, src, diff_dst, s);
    else if (src == DNNB_F32 && diff_dst == DNNB_F32)
        sum_taps(taps, 2, DNNB_F32, DNNB_F32, s);
    else
        sum_taps(taps, 2, src, diff_dst, s);
}

#define TILE(taps)                                                                                 \
    NOINLINE void sum_##taps##_taps(int64_t vectors, const sweep *s) { sum_any(taps, vectors, s); }
// clang-format off
TILE(0) TILE(1) TILE(2) TILE(3) TILE(4) TILE(5)
static void (*const TILES[MOST_TAPS + 1])(int64_t, const sweep *) = {
    sum_0_taps, sum_1_taps, sum_2_taps, sum_3_taps, sum_4_taps, sum_5_taps,
};
// clang-format on

static void run_strip(const gradient_args *args, const gradient_task *task, int64_t panel,
                      const conv_strip *strip) {
    const int64_t *starts = args->run_starts + strip->tap_class;
    const int64_t end_piece = args->panels[panel].end_piece;
    sweep s = {.args = args, .strip = strip, .weights = weight_row(args, task, panel, 0)};
    for (s.piece = args->panels[panel].first_piece; s.piece < end_piece;) {
        const gradient_piece *piece = args->src_pieces + s.piece;
        const bool is_pair =
            s.piece + 1 < end_piece && piece[0].lanes + piece[1].lanes == 2 * LANES;
        int64_t done = starts[0];
        s.bias = bias_row(args, task, panel);
        do {
            const int64_t taps = min_i64(MOST_TAPS, starts[1] - done);
            s.runs = args->runs + done;
            TILES[taps](1 + is_pair, &s);
            s.bias = NULL;
            done += taps;
        } while (done < starts[1]);
        s.piece += 1 + is_pair;
    }
}

void gradient_depthwise(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const gradient_args *args = raw;
    const gradient_task *task = &args->tasks[task_index];
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++) {
        clear_rows(args, task, panel, 0, args->rows);
        clear_bias(args, task, panel);
    }
    for (int64_t i = task->first_block; i < task->end_block; i++)
        for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
            for (int64_t strip = args->blocks[i].first_strip; strip < args->blocks[i].end_strip;
                 strip++)
                run_strip(args, task, panel, &args->strips[strip]);
}
