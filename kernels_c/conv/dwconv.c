/* Depthwise convolution: source and weights are both vectors of channels. Each run is one tap.
 * DNNB_SOURCE is the source's type, which is read as it is stored. */
#include "conv/task.h"
#include "simd/convert.h"
#include "ukernel/finish.h"

/* Weights of 16 bits sit in the low half of a word and the high half is zero, so the high half of
 * a source value does not count. */
INLINE vi load_value(const char *from, int64_t lanes) {
#ifdef DNNB_ARITHMETIC_BF16
    return lanes == LANES ? vi_load_u16(from)
                          : (vi)((vu)load_widened(DNNB_BF16, from, lanes) >> 16);
#else
    return load_widened(DNNB_SOURCE, from, lanes);
#endif
}

INLINE void add_tap(tile *t, int rows, int vectors, int64_t lanes, const char *const *data,
                    const conv_panel *panel, int64_t tap, const char *weights) {
    word_vector loaded[MAX_VECTORS];
    int64_t at[MAX_VECTORS];
    FOR_VECTORS(v, vectors) {
        loaded[v] = shared_by(load_words(weights + v * VEC_BYTES), rows);
        at[v] = opaque(tap + panel->src[v]);
    }
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors) {
            const vi value = load_value(data[r] + at[v], lanes);
            t->at[r][v] = multiply_add(t->at[r][v], (word_vector)value, loaded[v]);
        }
    }
}

INLINE void fetch_tile(int rows, int vectors, const char *base, const int64_t *pixels,
                       const int64_t *columns) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            if (v * LANES * type_bytes(DNNB_SOURCE) % CACHE_LINE == 0)
                __builtin_prefetch(base + pixels[r] + columns[v], 0, 2);
    }
}

typedef struct {
    const conv_args *args;
    const conv_task *task;
    const conv_panel *first_panel, *end_panel;
    int64_t thread;
} sweep;

/* Runs a strip over panels of one shape. A tail panel has one vector, with fewer lanes. */
INLINE void run_strip(int rows, int vectors, bool is_tail, const sweep *s,
                      const conv_strip *strip) {
    const conv_args *args = s->args;
    const brgemm_run *first_run = args->runs + args->run_starts[strip->tap_class];
    const brgemm_run *end_run = args->runs + args->run_starts[strip->tap_class + 1];
    const char *initial = args->initial + strip->tap_class * args->initial_stride;
    const char *src = buffer_of(args->src, s->thread);
    char *dst = buffer_of(args->epilogue.dst.data, s->thread);
    const int64_t end_pixel = strip->first_pixel + strip->tiles * rows;

    for (int64_t pixel = strip->first_pixel; pixel < end_pixel; pixel += rows) {
        const char *data[MAX_ROWS];
        FOR_ROWS(r, rows)
            data[r] = address_of(src, args->src_pixels[pixel + r]);
        for (const conv_panel *panel = s->first_panel; panel < s->end_panel; panel++) {
            const char *weights = args->weights + panel->weights;
            /* The last tap is the first to reach each input. */
            if (__builtin_expect(args->source_ahead, 0) && first_run < end_run) {
                fetch_tile(rows, vectors, src + end_run[-1].offset + args->source_ahead,
                           args->src_pixels + pixel, panel->src);
                fetch_tile(rows, vectors, dst + args->results_ahead,
                           args->epilogue.dst.pixels + pixel, panel->dst);
            }
            tile t;
            tile_load(&t, rows, vectors, initial + panel->channel * WORD_BYTES, 0);
            /* The mask tells the compiler that these are fewer than a vector's. */
            const int64_t lanes = is_tail ? panel->channels & (LANES - 1) : LANES;
            for (const brgemm_run *run = first_run; run < end_run; run++)
                add_tap(&t, rows, vectors, lanes, data, panel, run->offset,
                        weights + run->first_step * vectors * VEC_BYTES);
            if (panel->is_short) {
                tile_finish(&t, rows, vectors, &args->epilogue.folded,
                            (tile_target){dst, args->epilogue.dst.pixels + pixel, panel->dst,
                                          panel->channel, is_tail ? panel->spare_lanes : 0});
            } else {
                char *sums = panel_sums(args, s->task, panel - args->panels, s->thread);
                tile_store(&t, rows, vectors,
                           sums + (pixel - s->task->first_pixel) * sum_row_bytes(args),
                           sum_row_bytes(args));
            }
        }
    }
}

typedef void (*strip_kernel)(const sweep *, const conv_strip *);

#define TILE(rows, vectors)                                                                        \
    NOINLINE void dwconv_tile_##rows##x##vectors(const sweep *s, const conv_strip *strip) {        \
        run_strip(rows, vectors, false, s, strip);                                                 \
    }
EACH_TILE(TILE)
#define TAIL(rows, vectors)                                                                        \
    NOINLINE void dwconv_tile_##rows##_tail(const sweep *s, const conv_strip *strip) {             \
        run_strip(rows, vectors, true, s, strip);                                                  \
    }
ROWS_TO_6(TAIL, 1)

/* By the number of whole vectors, then by rows. */
#define TILE_ENTRY(rows, vectors) [vectors][(rows) - 1] = dwconv_tile_##rows##x##vectors,
#define TAIL_ENTRY(rows, vectors) [0][(rows) - 1] = dwconv_tile_##rows##_tail,
static const strip_kernel TILES[MAX_VECTORS + 1][MAX_ROWS] = {ROWS_TO_6(TAIL_ENTRY, 1)
                                                                  EACH_TILE(TILE_ENTRY)};

void dwconv(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    const conv_panel *end = args->panels + task->end_panel;
    sweep s = {.args = args, .task = task, .thread = thread};
    for (s.first_panel = args->panels + task->first_panel; s.first_panel < end;
         s.first_panel = s.end_panel) {
        const int64_t channels = s.first_panel->channels;
        for (s.end_panel = s.first_panel; s.end_panel < end && s.end_panel->channels == channels;)
            s.end_panel++;
        for (int64_t i = task->first_strip; i < task->end_strip; i++)
            TILES[channels / LANES][args->strips[i].rows - 1](&s, &args->strips[i]);
    }
    finish_long_panels(args, task, thread);
}
