/* Convolution with the inputs along the lanes, where broadcasting them would leave most lanes idle:
 * for narrow groups, and for very few outputs.
 *
 * A step multiplies a vector of each pixel's source by `turns` vectors of weights. In turn j, lane
 * l works for output l ^ j, so the products cross lanes only once, when the sums are folded. A
 * group that is wider than the turns takes further rounds, with the source's lanes exchanged.
 *
 * Narrow groups of bf16 have fewer words than outputs. Each word then fills DNNB_REPEATS lanes, and
 * the turns are that many lanes apart. */
#include "conv/task.h"
#include "ukernel/finish.h"

enum { MOST_ROUNDS = 4, STEP_BYTES = VEC_BYTES / DNNB_REPEATS };

typedef struct {
    const char *weights;
    const brgemm_run *first_run, *end_run;
    const char *data[MAX_ROWS];
    int64_t ahead;
} operands;

INLINE accumulator exchanged(accumulator sum, int distance) {
    return (accumulator)vi_exchange((vi)sum, distance);
}

INLINE vi load_step(const char *from) {
    if (DNNB_REPEATS == 1)
        return vi_load(from);
    const vi words = vi_load_n(from, LANES / DNNB_REPEATS);
    return vi_pick(words, words, vi_lane_numbers() / DNNB_REPEATS);
}

INLINE void add_round(tile *t, int rows, int turns, int distance, const operands *o) {
    for (const brgemm_run *run = o->first_run; run < o->end_run; run++) {
        const char *weights = o->weights + run->first_step * turns * VEC_BYTES;
        const int64_t end = run->offset + run->steps * STEP_BYTES;
        int64_t at = run->offset;
        FOR_ROWS(r, o->ahead && !distance ? rows : 0)
            __builtin_prefetch(o->data[r] + at + o->ahead);
        do {
            word_vector loaded[MAX_VECTORS];
            FOR_VECTORS(j, turns)
                loaded[j] = shared_by(load_words(weights + j * VEC_BYTES), rows);
            FOR_ROWS(r, rows) {
                const vi words =
                    vi_exchange(vi_shared_by(load_step(o->data[r] + at), turns), distance);
                FOR_VECTORS(j, turns)
                    t->at[r][j] = multiply_add(t->at[r][j], (word_vector)words, loaded[j]);
            }
            weights += turns * VEC_BYTES;
            at = opaque(at + STEP_BYTES);
        } while (at != end);
    }
}

/* Leaves each row's results in its first vector. */
INLINE void fold(tile *t, int rows, int turns, bool adds_lanes, accumulator initial) {
    FOR_ROWS(r, rows) {
        accumulator *sums = t->at[r];
        sums[0] = add_sums(sums[0], exchanged(sums[1], DNNB_REPEATS));
        if (turns == MAX_VECTORS) {
            const accumulator rest = add_sums(sums[2], exchanged(sums[3], DNNB_REPEATS));
            sums[0] = add_sums(sums[0], exchanged(rest, 2 * DNNB_REPEATS));
        }
        PIN(sums[0]);
    }
    if (adds_lanes) {
        UNROLL
        for (int level = 1; level < 4; level++)
            FOR_ROWS(r, 1 << level >= turns && 1 << level < LANES ? rows : 0)
                t->at[r][0] = add_sums(t->at[r][0], exchanged(t->at[r][0], 1 << level));
    }
    FOR_ROWS(r, rows)
        t->at[r][0] = add_sums(t->at[r][0], initial);
}

INLINE void run_strip(int rows, int turns, const conv_args *args, const conv_task *task,
                      const conv_strip *strip, int64_t thread) {
    const char *src = buffer_of(args->src, thread);
    char *dst = buffer_of(args->epilogue.dst.data, thread);
    const char *initial = args->initial + strip->tap_class * args->initial_stride;
    const int64_t round_bytes = args->k_block_steps[1] * turns * VEC_BYTES;
    const int64_t end_pixel = strip->first_pixel + strip->tiles * rows;
    operands o = {
        .first_run = args->runs + args->run_starts[strip->tap_class],
        .end_run = args->runs + args->run_starts[strip->tap_class + 1],
        .ahead = args->source_ahead,
    };
    for (int64_t pixel = strip->first_pixel; pixel < end_pixel; pixel += rows)
        for (int64_t index = task->first_panel; index < task->end_panel; index++) {
            const conv_panel *panel = &args->panels[index];
            FOR_ROWS(r, rows)
                o.data[r] = src + panel->src[0] + args->src_pixels[pixel + r];
            tile t;
            tile_clear(&t, rows, turns);
            UNROLL
            for (int round = 0; round < MOST_ROUNDS; round++) {
                const bool exists = round == 0 || (ACCUMULATES_FLOATS && DNNB_REPEATS == 1 &&
                                                   round * turns < LANES);
                o.weights = args->weights + panel->weights + round * round_bytes;
                if (exists && round < args->rounds)
                    add_round(&t, rows, turns, round * turns, &o);
            }
            fold(&t, rows, turns, panel->channels < LANES,
                 (accumulator)vi_load(initial + panel->channel * WORD_BYTES));
            if (panel->is_short)
                tile_finish(&t, rows, 1, &args->epilogue.folded,
                            (tile_target){dst, args->epilogue.dst.pixels + pixel, panel->dst,
                                          panel->channel, panel->spare_lanes});
            else
                tile_store(&t, rows, 1,
                           panel_sums(args, task, index, thread) +
                               (pixel - task->first_pixel) * sum_row_bytes(args),
                           sum_row_bytes(args));
        }
}

typedef void (*strip_kernel)(const conv_args *, const conv_task *, const conv_strip *, int64_t);

#if DNNB_SIX_ROW_VECTORS == 4
#define EACH_SIZE(X) ROWS_TO_6(X, 2) ROWS_TO_6(X, 4)
#else
#define EACH_SIZE(X) ROWS_TO_6(X, 2)
#endif
#define TILE(rows, turns)                                                                          \
    NOINLINE void dot_tile_##rows##x##turns(const conv_args *args, const conv_task *task,          \
                                            const conv_strip *strip, int64_t thread) {             \
        run_strip(rows, turns, args, task, strip, thread);                                         \
    }
EACH_SIZE(TILE)
#define ENTRY(rows, turns) [(turns) - 1][(rows) - 1] = dot_tile_##rows##x##turns,
static const strip_kernel TILES[MAX_VECTORS][MAX_ROWS] = {EACH_SIZE(ENTRY)};

void conv_dot(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    for (int64_t i = task->first_strip; i < task->end_strip; i++)
        TILES[args->turns - 1][args->strips[i].rows - 1](args, task, &args->strips[i], thread);
    finish_long_panels(args, task, thread);
}
