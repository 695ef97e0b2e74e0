/* Depthwise convolution along a line of the image. A tile is DNNB_VECTORS vectors of channels of
 * DNNB_OUTPUTS neighbouring outputs, so each source vector is loaded once for all the DNNB_TAPS
 * taps of a filter's row that meet it. A strip's `rows` are its tiles' outputs, each run is a row
 * of the filter, and every vector is whole, unless the build has DNNB_PARTIAL. DNNB_SOURCE is the
 * source's type. Going backward, a stride spreads the source's columns: they lie DNNB_SPREAD
 * taps apart, and the first lies DNNB_PHASE before the first output's first tap. */
#include "conv/task.h"
#include "simd/convert.h"
#include "ukernel/finish.h"

#ifdef DNNB_PARTIAL
enum { IS_PARTIAL = true };
#else
enum { IS_PARTIAL = false };
#endif

enum { OUTPUTS = DNNB_OUTPUTS, FINISHED_AT_ONCE = 4 };
enum { COLUMNS = ((OUTPUTS - 1) * DNNB_STRIDE + DNNB_TAPS - 1 + DNNB_PHASE) / DNNB_SPREAD + 1 };

#define FOR_OUTPUTS(i)                                                                             \
    UNROLL                                                                                         \
    for (int i = 0; i < OUTPUTS; i++)

typedef struct {
    accumulator at[OUTPUTS];
} line_sums;

/* What a strip's tiles share. It is a copy, which no store can be taken to change. */
typedef struct {
    const brgemm_run *first_run, *end_run;
    int64_t column_bytes, columns, outputs, results_ahead;
    const char *src, *weights, *initial;
    char *dst;
    const int64_t *dst_pixels, *initial_rows;
    short_epilogue folded;
} line;

INLINE void add_row(line_sums *sums, const char *src, const char *weights, int64_t tap_bytes,
                    int64_t column_bytes, int64_t columns, int64_t lanes) {
    word_vector loaded[DNNB_TAPS];
    UNROLL
    for (int tap = 0; tap < DNNB_TAPS; tap++)
        loaded[tap] = load_words(weights + tap * tap_bytes);
    UNROLL
    for (int column = 0; column < COLUMNS; column++, src = address_of(src, column_bytes)) {
        if (__builtin_expect(!(columns >> column & 1), 0))
            continue;
        const word_vector value = (word_vector)load_widened(DNNB_SOURCE, src, lanes);
        FOR_OUTPUTS(output) {
            const int tap = column * DNNB_SPREAD - DNNB_PHASE - output * DNNB_STRIDE;
            if (tap >= 0 && tap < DNNB_TAPS)
                sums->at[output] = multiply_add(sums->at[output], value, loaded[tap]);
        }
    }
}

INLINE void finish(const line_sums *sums, int vectors, int first, int rows, const line *l,
                   tile_target to) {
    tile t;
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t.at[r][v] = sums[v].at[first + r];
    }
    to.pixels += first;
    tile_finish(&t, rows, vectors, &l->folded, to);
}

INLINE void finish_outputs(const line_sums *sums, int vectors, int64_t outputs, const line *l,
                           tile_target to) {
    UNROLL
    for (int first = 0; first < OUTPUTS; first += FINISHED_AT_ONCE)
        if (first + FINISHED_AT_ONCE <= OUTPUTS && outputs >= first + FINISHED_AT_ONCE)
            finish(sums, vectors, first, FINISHED_AT_ONCE, l, to);
        else if (first + 3 <= OUTPUTS && outputs == first + 3)
            finish(sums, vectors, first, 3, l, to);
        else if (outputs == first + 2)
            finish(sums, vectors, first, 2, l, to);
        else if (outputs == first + 1)
            finish(sums, vectors, first, 1, l, to);
}

INLINE void fetch_results(int vectors, const line *l, int64_t pixel, const int64_t *columns) {
    const char *ahead = l->dst + l->results_ahead;
    for (int64_t i = 0; i < l->outputs; i++)
        FOR_VECTORS(v, vectors)
            __builtin_prefetch(ahead + l->dst_pixels[pixel + i] + columns[v], 0, 2);
}

/* The panel's `vectors` from `first` on. Sums that it cannot finish go to `unfinished`. */
INLINE void run_tile(int vectors, bool is_inside, const line *l, const char *src, int64_t pixel,
                     const conv_panel *panel, int64_t first, char *unfinished, int64_t row_bytes) {
    /* Or gcc would keep the line's fields in vector registers, and spill the weights. */
    __asm__ volatile("" : "+r"(l));
    const int64_t channel = panel->channel + first * LANES, tap_bytes = panel->vectors * VEC_BYTES;
    const char *weights = l->weights + panel->weights + first * VEC_BYTES;
    if (DNNB_SPREAD > 1 && l->results_ahead)
        fetch_results(vectors, l, pixel, panel->dst + first);
    line_sums sums[MAX_VECTORS];
    FOR_VECTORS(v, vectors) {
        const char *initial = l->initial + channel * WORD_BYTES + v * VEC_BYTES;
        FOR_OUTPUTS(i)
        sums[v].at[i] = (accumulator)vi_load(initial);
        if (!ACCUMULATES_FLOATS && l->initial_rows) {
            FOR_OUTPUTS(i)
            sums[v].at[i] =
                (accumulator)vi_load(initial + l->initial_rows[pixel + min_i64(i, l->outputs - 1)]);
        }
    }
    for (const brgemm_run *run = l->first_run; run < l->end_run; run++) {
        /* Tied to the run, or the compiler would keep each bit in memory of its own. */
        const int64_t columns = is_inside ? -1 : opaque(l->columns + run->steps) - 1;
        FOR_VECTORS(v, vectors)
            add_row(&sums[v], src + run->offset + panel->src[first + v],
                    weights + run->first_step * tap_bytes + v * VEC_BYTES, tap_bytes,
                    l->column_bytes, columns, IS_PARTIAL ? panel->channels & (LANES - 1) : LANES);
    }
    if (panel->is_short) {
        const tile_target to = {l->dst, l->dst_pixels + pixel, panel->dst + first, channel,
                                IS_PARTIAL ? panel->spare_lanes : 0};
        finish_outputs(sums, vectors, is_inside ? OUTPUTS : l->outputs, l, to);
        return;
    }
    FOR_VECTORS(v, vectors) {
        FOR_OUTPUTS(i)
        if (i < l->outputs)
            vi_store(unfinished + i * row_bytes + (first + v) * VEC_BYTES, (vi)sums[v].at[i]);
    }
}

INLINE void run_strip(bool is_inside, const conv_args *args, const conv_task *task,
                      const conv_strip *strip, int64_t thread) {
    const line l = {
        .first_run = args->runs + args->run_starts[strip->tap_class],
        .end_run = args->runs + args->run_starts[strip->tap_class + 1],
        .column_bytes = args->column_bytes,
        .columns = args->windows[strip->tap_class].columns,
        .outputs = strip->rows,
        .results_ahead = args->results_ahead,
        .src = buffer_of(args->src, thread),
        .weights = args->weights,
        .initial = args->initial,
        .dst = buffer_of(args->epilogue.dst.data, thread),
        .dst_pixels = args->epilogue.dst.pixels,
        .initial_rows = args->initial_rows,
        .folded = args->epilogue.folded,
    };
    const int64_t end_pixel = strip->first_pixel + strip->tiles * l.outputs;
    const int64_t row_bytes = sum_row_bytes(args), panel_bytes = task->pixels * row_bytes;
    const conv_panel *first = args->panels + task->first_panel,
                     *end = args->panels + task->end_panel;
    for (int64_t pixel = strip->first_pixel; pixel < end_pixel; pixel += l.outputs) {
        const char *src = l.src + args->src_pixels[pixel];
        char *sums = buffer_of(args->sums, thread) + (pixel - task->first_pixel) * row_bytes;
        for (const conv_panel *panel = first; panel < end; panel++, sums += panel_bytes)
            if (DNNB_VECTORS > 1 && panel->vectors == DNNB_VECTORS)
                run_tile(DNNB_VECTORS, is_inside, &l, src, pixel, panel, 0, sums, row_bytes);
            else
                for (int64_t v = 0; v < panel->vectors; v++)
                    run_tile(1, is_inside, &l, src, pixel, panel, v, sums, row_bytes);
    }
}

NOINLINE void run_inner_strip(const conv_args *args, const conv_task *task, const conv_strip *strip,
                              int64_t thread) {
    run_strip(true, args, task, strip, thread);
}

NOINLINE void run_border_strip(const conv_args *args, const conv_task *task,
                               const conv_strip *strip, int64_t thread) {
    run_strip(false, args, task, strip, thread);
}

void dwconv_wide(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    for (int64_t i = task->first_strip; i < task->end_strip; i++) {
        const conv_strip *strip = &args->strips[i];
        const int64_t columns = args->windows[strip->tap_class].columns;
        if (strip->rows == OUTPUTS && columns == ((int64_t)1 << COLUMNS) - 1)
            run_inner_strip(args, task, strip, thread);
        else
            run_border_strip(args, task, strip, thread);
    }
    finish_long_panels(args, task, thread);
}
