/* Convolution of an image so small that nearly each pixel has taps of its own. Each tap is one bare
 * product over all the pixels that use it, and each pixel then adds up its rows of those. */
#include "conv/task.h"
#include "ukernel/finish.h"

static void multiply_taps(const conv_by_tap_args *args, const conv_panel *panel, int64_t thread) {
    const conv_args *conv = &args->conv;
    const brgemm_microkernel *microkernel = &conv->microkernel;
    const brgemm_kernel kernel = microkernel->by_vectors[panel->vectors - 1];
    const int64_t tap_bytes = args->steps * panel->vectors * microkernel->step_bytes;
    const brgemm_run run = {.steps = args->steps};
    brgemm_call call = {
        .a = buffer_of(conv->src, thread) + panel->src[0],
        .a_rows = args->rows,
        .b = conv->weights + panel->weights,
        .runs = &run,
        .end_runs = &run + 1,
        .sums = buffer_of(args->products, thread),
        .sum_stride = sum_row_bytes(conv),
    };
    for (int64_t tap = 0; tap < args->taps; tap++, call.b += tap_bytes) {
        call.in_cache = call.b;
        call.ahead = call.b + tap_bytes;
        call.ahead_end = call.ahead + tap_bytes;
        int64_t left = args->row_counts[tap];
        for (int64_t tiles = (left + microkernel->mr - 1) / microkernel->mr; tiles > 0; tiles--) {
            const int64_t rows = left / tiles;
            kernel(&call, rows, 1);
            call.a_rows += rows;
            call.sums += rows * call.sum_stride;
            left -= rows;
        }
    }
}

static void add_products(const conv_by_tap_args *args, const conv_panel *panel, int64_t pixel,
                         const char *initial, char *sums, int64_t thread) {
    const conv_args *conv = &args->conv;
    const int64_t *first = args->uses + args->use_starts[pixel];
    const int64_t *end = args->uses + args->use_starts[pixel + 1];
    const int64_t vectors = (panel->channels + LANES - 1) / LANES;
    for (int64_t v = 0; v < vectors; v++) {
        const char *products = buffer_of(args->products, thread) + v * VEC_BYTES;
        tile t;
        tile_load(&t, 1, 1, initial + v * VEC_BYTES, 0);
        for (const int64_t *use = first; use < end; use++)
            t.at[0][0] = add_sums(t.at[0][0], (accumulator)vi_load(products + *use));
        if (panel->is_short)
            tile_finish(&t, 1, 1, &conv->epilogue.folded,
                        (tile_target){buffer_of(conv->epilogue.dst.data, thread),
                                      conv->epilogue.dst.pixels + pixel, panel->dst + v,
                                      panel->channel + v * LANES,
                                      v == vectors - 1 ? panel->spare_lanes : 0});
        else
            tile_store(&t, 1, 1, sums + pixel * sum_row_bytes(conv) + v * VEC_BYTES, 0);
    }
}

void conv_by_tap(const void *raw, int64_t task_index, int64_t thread) {
    const conv_by_tap_args *args = raw;
    const conv_args *conv = &args->conv;
    const conv_task *task = &conv->tasks[task_index];
    if (conv->microkernel.setup)
        conv->microkernel.setup(conv->microkernel.a_bytes);
    for (int64_t index = task->first_panel; index < task->end_panel; index++) {
        const conv_panel *panel = &conv->panels[index];
        multiply_taps(args, panel, thread);
        for (int64_t i = task->first_strip; i < task->end_strip; i++) {
            const conv_strip *strip = &conv->strips[i];
            const char *initial = conv->initial + strip->tap_class * conv->initial_stride;
            for (int64_t pixel = 0; pixel < strip->tiles; pixel++)
                add_products(args, panel, strip->first_pixel + pixel,
                             initial + panel->channel * WORD_BYTES,
                             panel_sums(conv, task, index, thread), thread);
        }
    }
    finish_long_panels(conv, task, thread);
}
