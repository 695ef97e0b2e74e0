/* Depthwise convolution along a line of the image. A tile is one vector of channels of neighbouring
 * outputs, so each source vector is loaded once for all the taps of a filter's row that meet it.
 * A strip's `rows` are its tiles' outputs, each run is a row of the filter, and every vector is
 * whole. DNNB_SOURCE is the source's type. */
#include "conv/task.h"
#include "simd/convert.h"
#include "ukernel/finish.h"

enum { OUTPUTS = CONV_WINDOW_OUTPUTS, HALF = OUTPUTS / 2, MOST_TAPS = 7, MOST_COLUMNS = 19 };

/* One vector of channels of one tile. */
typedef struct {
    const char *src, *weights;
    const brgemm_run *first_run, *end_run;
    int64_t tap_bytes, column_bytes, columns;
} line;

INLINE void slide(accumulator *sums, int taps, int stride, bool is_inside, line l) {
    for (const brgemm_run *run = l.first_run; run < l.end_run; run++) {
        word_vector weights[MOST_TAPS];
        UNROLL
        for (int tap = 0; tap < MOST_TAPS; tap++)
            if (tap < taps)
                weights[tap] = load_words(l.weights + (run->first_step + tap) * l.tap_bytes);
        int64_t at = run->offset;
        /* Tied to the run, or the compiler would keep each bit in memory of its own. */
        const int64_t columns = opaque(l.columns + run->steps) - 1;
        UNROLL
        for (int column = 0; column < MOST_COLUMNS; column++) {
            if (column >= (OUTPUTS - 1) * stride + taps)
                continue;
            if (is_inside || __builtin_expect(columns >> column & 1, 1)) {
                const word_vector value = (word_vector)load_widened(DNNB_SOURCE, l.src + at, LANES);
                UNROLL
                for (int output = 0; output < OUTPUTS; output++) {
                    const int tap = column - output * stride;
                    if (tap >= 0 && tap < taps)
                        sums[output] = multiply_add(sums[output], value, weights[tap]);
                }
            }
            at = opaque(at + l.column_bytes);
        }
    }
}

INLINE void finish(const accumulator *sums, int first, int rows, const short_epilogue *folded,
                   tile_target to) {
    tile t;
    FOR_ROWS(r, rows)
        t.at[r][0] = sums[first + r];
    to.pixels += first;
    tile_finish(&t, rows, 1, folded, to);
}

INLINE void finish_half(const accumulator *sums, int first, int64_t outputs,
                        const short_epilogue *folded, tile_target to) {
    if (outputs >= first + HALF)
        finish(sums, first, HALF, folded, to);
    else if (outputs == first + 3)
        finish(sums, first, 3, folded, to);
    else if (outputs == first + 2)
        finish(sums, first, 2, folded, to);
    else if (outputs == first + 1)
        finish(sums, first, 1, folded, to);
}

INLINE void run_strip(int taps, int stride, const conv_args *args, const conv_task *task,
                      const conv_strip *strip, int64_t thread) {
    const int64_t outputs = strip->rows, end_pixel = strip->first_pixel + strip->tiles * outputs;
    const char *src = buffer_of(args->src, thread);
    char *dst = buffer_of(args->epilogue.dst.data, thread);
    line l = {
        .first_run = args->runs + args->run_starts[strip->tap_class],
        .end_run = args->runs + args->run_starts[strip->tap_class + 1],
        .column_bytes = args->column_bytes,
        .columns = args->windows[strip->tap_class].columns,
    };
    const bool is_inside = l.columns == (1 << ((OUTPUTS - 1) * stride + taps)) - 1;
    for (int64_t pixel = strip->first_pixel; pixel < end_pixel; pixel += outputs)
        for (int64_t index = task->first_panel; index < task->end_panel; index++) {
            const conv_panel *panel = &args->panels[index];
            l.tap_bytes = panel->vectors * VEC_BYTES;
            for (int64_t v = 0; v < panel->vectors; v++) {
                const int64_t channel = panel->channel + v * LANES;
                const char *initial = args->initial + channel * WORD_BYTES;
                accumulator sums[OUTPUTS];
                UNROLL
                for (int i = 0; i < OUTPUTS; i++)
                    sums[i] = (accumulator)vi_load(initial);
                if (!ACCUMULATES_FLOATS && args->initial_rows) {
                    UNROLL
                    for (int i = 0; i < OUTPUTS; i++)
                        sums[i] = (accumulator)vi_load(
                            initial + args->initial_rows[pixel + min_i64(i, outputs - 1)]);
                }
                l.src = src + args->src_pixels[pixel] + panel->src[v];
                l.weights = args->weights + panel->weights + v * VEC_BYTES;
                if (is_inside)
                    slide(sums, taps, stride, true, l);
                else
                    slide(sums, taps, stride, false, l);
                if (panel->is_short) {
                    const tile_target to = {dst, args->epilogue.dst.pixels + pixel, panel->dst + v,
                                            channel, 0};
                    finish_half(sums, 0, outputs, &args->epilogue.folded, to);
                    finish_half(sums, HALF, outputs, &args->epilogue.folded, to);
                    continue;
                }
                char *to = panel_sums(args, task, index, thread) + v * VEC_BYTES +
                           (pixel - task->first_pixel) * sum_row_bytes(args);
                UNROLL
                for (int i = 0; i < OUTPUTS; i++)
                    if (i < outputs)
                        vi_store(to + i * sum_row_bytes(args), (vi)sums[i]);
            }
        }
}

typedef void (*strip_kernel)(const conv_args *, const conv_task *, const conv_strip *, int64_t);

// clang-format off
#define EACH_WINDOW(X) X(5, 1) X(7, 1) X(5, 2)
#define WINDOW(taps, stride)                                                                       \
    NOINLINE void slide_##taps##_by_##stride(const conv_args *args, const conv_task *task,         \
                                             const conv_strip *strip, int64_t thread) {            \
        run_strip(taps, stride, args, task, strip, thread);                                        \
    }
EACH_WINDOW(WINDOW)
#define ENTRY(taps, stride) [(stride) - 1][(taps) - 1] = slide_##taps##_by_##stride,
static const strip_kernel WINDOWS[2][MOST_TAPS] = {EACH_WINDOW(ENTRY)};
// clang-format on

void dwconv_wide(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    for (int64_t i = task->first_strip; i < task->end_strip; i++) {
        const conv_window *window = &args->windows[args->strips[i].tap_class];
        WINDOWS[window->stride - 1][window->taps - 1](args, task, &args->strips[i], thread);
    }
    finish_long_panels(args, task, thread);
}
