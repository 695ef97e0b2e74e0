/* Depthwise convolution over segments of lines, with the whole filter in registers. A strip's
 * `rows` are the outputs in each segment, and each run is a row of the filter. DNNB_SOURCE is the
 * source's type. A build with DNNB_PARTIAL takes vectors that the channels do not fill. */
#include "conv/dwconv_3x3.h"
#include "conv/task.h"
#include "ukernel/finish.h"

#ifdef DNNB_PARTIAL
enum { IS_PARTIAL = true };
#else
enum { IS_PARTIAL = false };
#endif

typedef struct {
    word_vector at[FILTER_ROWS][FILTER_TAPS];
} filter;

/* One vector of channels of one strip. */
typedef struct {
    const conv_args *args;
    const conv_strip *strip;
    const brgemm_run *runs;
    const char *src, *weights, *initial;
    int64_t tap_bytes, columns;
    tile_target to;
    /* Where the strip's sums go, if the short epilogue cannot take them. */
    char *sums;
} sweep;

INLINE accumulator add_column(accumulator sum, int rows, input_column column, const filter *f,
                              int tap) {
    FOR_FILTER_ROWS(r, rows)
        sum = multiply_add(sum, (word_vector)column.at[r], f->at[r][tap]);
    return sum;
}

INLINE accumulator initial_at(const sweep *s, int64_t pixel) {
    const int64_t *rows = s->args->initial_rows;
    return (accumulator)vi_load(s->initial + (!ACCUMULATES_FLOATS && rows ? rows[pixel] : 0));
}

INLINE void emit(accumulator sum, bool is_short, const short_epilogue *folded, tile_target to,
                 char *sums, int64_t row_bytes, int64_t pixel) {
    if (is_short) {
        tile t;
        t.at[0][0] = sum;
        to.pixels += pixel;
        tile_finish(&t, 1, 1, folded, to);
    } else {
        vi_store(sums + pixel * row_bytes, (vi)sum);
    }
}

INLINE void roll(int rows, int stride, bool is_short, const sweep *s) {
    const conv_args *args = s->args;
    /* Copies, which no store can be taken to change. */
    const short_epilogue folded = args->epilogue.folded;
    const int64_t column_of_dst = 0, row_bytes = sum_row_bytes(args), outputs = s->strip->rows;
    const int64_t first = s->strip->first_pixel, end = first + s->strip->tiles * outputs;
    const int64_t spare_lanes = IS_PARTIAL ? s->to.spare_lanes : 0;
    const tile_target to = {s->to.base, s->to.pixels, &column_of_dst, s->to.channel, spare_lanes};
    char *sums = s->sums - first * row_bytes;
    inputs in = {.column_bytes = args->column_bytes, .lanes = IS_PARTIAL ? tail_lanes(to) : LANES};
    filter f;
    FOR_FILTER_ROWS(r, rows) {
        in.rows[r] = s->src + s->runs[r].offset;
        FOR_TAPS(tap)
            f.at[r][tap] = load_words(s->weights + (s->runs[r].first_step + tap) * s->tap_bytes);
    }
    for (int64_t pixel = first; pixel < end; pixel++) {
        const int64_t last = pixel + outputs - 1;
        const accumulator initial = initial_at(s, pixel + (outputs > 2));
        accumulator sum = initial_at(s, pixel), next = initial;
        in.at = args->src_pixels[pixel];
        if (s->columns & CONV_HAS_FIRST)
            sum = add_column(sum, rows, next_column(DNNB_SOURCE, rows, &in), &f, 0);
        else
            in.at += in.column_bytes;
        input_column column = next_column(DNNB_SOURCE, rows, &in);
        sum = add_column(sum, rows, column, &f, 1);
        if (stride == 1)
            next = add_column(next, rows, column, &f, 0);
        for (; pixel < last; pixel = opaque(pixel + 1)) {
            column = next_column(DNNB_SOURCE, rows, &in);
            emit(add_column(sum, rows, column, &f, 2), is_short, &folded, to, sums, row_bytes,
                 pixel);
            if (stride == 1) {
                sum = add_column(next, rows, column, &f, 1);
                next = add_column(initial, rows, column, &f, 0);
            } else {
                sum = add_column(initial, rows, column, &f, 0);
                sum = add_column(sum, rows, next_column(DNNB_SOURCE, rows, &in), &f, 1);
            }
        }
        if (s->columns & CONV_HAS_LAST)
            sum = add_column(sum, rows, next_column(DNNB_SOURCE, rows, &in), &f, 2);
        /* Padding changes what a zero point adds to the last sum. */
        if (!ACCUMULATES_FLOATS && args->initial_rows)
            sum = add_sums(sum, (accumulator)((vu)initial_at(s, last) - (vu)initial));
        emit(sum, is_short, &folded, to, sums, row_bytes, last);
    }
}

#define KERNEL(rows, stride)                                                                       \
    NOINLINE void roll_##rows##_by_##stride(const sweep *s) {                                      \
        if (s->to.base)                                                                            \
            roll(rows, stride, true, s);                                                           \
        else                                                                                       \
            roll(rows, stride, false, s);                                                          \
    }
EACH_FILTER(KERNEL)
#define ENTRY(rows, stride) [(stride) - 1][rows] = roll_##rows##_by_##stride,
static void (*const KERNELS[2][FILTER_ROWS + 1])(const sweep *) = {EACH_FILTER(ENTRY)};

static void run_vector(const conv_args *args, const conv_task *task, int64_t index, int64_t v,
                       int64_t thread) {
    const conv_panel *panel = &args->panels[index];
    char *dst = buffer_of(args->epilogue.dst.data, thread) + panel->dst[v];
    char *sums = panel_sums(args, task, index, thread) + v * VEC_BYTES;
    sweep s = {
        .args = args,
        .src = buffer_of(args->src, thread) + panel->src[v],
        .weights = args->weights + panel->weights + v * VEC_BYTES,
        .initial = args->initial + (panel->channel + v * LANES) * WORD_BYTES,
        .tap_bytes = panel->vectors * VEC_BYTES,
        .to = {panel->is_short ? dst : NULL, args->epilogue.dst.pixels, NULL,
               panel->channel + v * LANES, panel->spare_lanes},
    };
    for (int64_t i = task->first_strip; i < task->end_strip; i++) {
        s.strip = &args->strips[i];
        const conv_window *window = &args->windows[s.strip->tap_class];
        const int64_t *run_starts = args->run_starts + s.strip->tap_class;
        s.runs = args->runs + run_starts[0];
        s.columns = window->columns;
        s.sums = sums + (s.strip->first_pixel - task->first_pixel) * sum_row_bytes(args);
        KERNELS[window->stride - 1][run_starts[1] - run_starts[0]](&s);
    }
}

void dwconv_3x3(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    for (int64_t index = task->first_panel; index < task->end_panel; index++)
        for (int64_t v = 0; v < args->panels[index].vectors; v++)
            run_vector(args, task, index, v, thread);
    finish_long_panels(args, task, thread);
}
