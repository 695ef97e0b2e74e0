/* The gradient of narrow groups, of which several share a vector. In turn j, input lane l meets the
 * gradient of lane l ^ j. The planner treats them as depthwise, with panels of one piece.
 * DNNB_GROUP is a group's inputs and its outputs, and DNNB_SOURCE the type of both operands. */
#include "conv/bwd_weights_task.h"
#include "simd/convert.h"

enum { GROUP = DNNB_GROUP, TAPS = DNNB_TAPS, ALL_TAPS = (1 << TAPS) - 1 };

#define FOR_EACH(i, count)                                                                         \
    UNROLL                                                                                         \
    for (int i = 0; i < (count); i++)

typedef struct {
    vf at[TAPS][GROUP], bias;
} sums;

typedef struct {
    const char *data[TAPS], *gradients;
    int64_t lanes;
} operands;

INLINE void add_strip(sums *s, const operands *o, int64_t lanes, const bwd_weights_args *args,
                      const conv_strip *strip, int64_t mask) {
    const int64_t *src_pixels = args->src_pixels, *diff_dst_pixels = args->diff_dst_pixels;
    const int64_t end = strip->first_pixel + strip->tiles;
    for (int64_t pixel = strip->first_pixel; pixel < end; pixel = opaque(pixel + 1)) {
        const vf gradient = vf_load_as(DNNB_SOURCE, o->gradients + diff_dst_pixels[pixel], lanes);
        vf inputs[TAPS] = {{0}};
        FOR_EACH(tap, TAPS)
            if (mask >> tap & 1)
                inputs[tap] = vf_load_as(DNNB_SOURCE, o->data[tap] + src_pixels[pixel], lanes);
        s->bias += gradient;
        FOR_EACH(j, GROUP) {
            const vf exchanged = (vf)vi_exchange((vi)gradient, j);
            FOR_EACH(tap, TAPS)
                if (mask >> tap & 1)
                    s->at[tap][j] = vf_fma_in_place(s->at[tap][j], inputs[tap], exchanged);
        }
    }
}

/* Row i of a tap gets, in each output's lane, its sum with input i of its group. */
INLINE void add_rows(float *rows, const vf turns[GROUP]) {
    const vi place = vi_lane_numbers() & (GROUP - 1);
    vi by_output[GROUP];
    FOR_EACH(j, GROUP)
        by_output[j] = vi_exchange((vi)turns[j], j);
    for (int i = 0; i < GROUP; i++, rows += LANES) {
        vi row = by_output[0];
        FOR_EACH(j, GROUP)
            row = vi_select(place == (i ^ j), by_output[j], row);
        vf_store(rows, vf_load(rows) + (vf)row);
    }
}

static void sum_taps(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel,
                     const bwd_weights_block *block, int64_t first_tap) {
    const int64_t taps = args->rows / GROUP, piece = args->panels[panel].first_piece;
    const int64_t *masks = args->tap_masks + first_tap / TAPS;
    operands o = {
        .gradients = args->diff_dst + args->diff_dst_pieces[piece].offset,
        .lanes = args->src_pieces[piece].lanes,
    };
    FOR_EACH(tap, TAPS)
        o.data[tap] = args->src + args->src_pieces[piece].offset +
                      args->tap_offsets[min_i64(first_tap + tap, taps - 1)];
    sums s;
    s.bias = (vf){0};
    FOR_EACH(tap, TAPS) {
        FOR_EACH(j, GROUP)
            s.at[tap][j] = (vf){0};
    }
    for (int64_t i = block->first_strip; i < block->end_strip; i++) {
        const conv_strip *strip = &args->strips[i];
        const int64_t mask = masks[strip->tap_class * ((taps + TAPS - 1) / TAPS)];
        if (mask == ALL_TAPS && o.lanes == LANES)
            add_strip(&s, &o, LANES, args, strip, ALL_TAPS);
        else if (mask || first_tap == 0)
            add_strip(&s, &o, o.lanes, args, strip, mask);
    }
    FOR_EACH(tap, TAPS)
        if (first_tap + tap < taps)
            add_rows(weight_row(args, task, panel, (first_tap + tap) * GROUP), s.at[tap]);
    float *bias = first_tap ? NULL : bias_row(args, task, panel);
    if (bias)
        vf_store(bias, vf_load(bias) + s.bias);
}

void bwd_weights_groups(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bwd_weights_args *args = raw;
    const bwd_weights_task *task = &args->tasks[task_index];
    clear_panels(args, task);
    for (int64_t block = task->first_block; block < task->end_block; block++)
        for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
            for (int64_t tap = 0; tap < args->rows / GROUP; tap += TAPS)
                sum_taps(args, task, panel, &args->blocks[block], tap);
}
