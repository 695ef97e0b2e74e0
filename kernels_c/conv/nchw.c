/* DNNB_SOURCE and DNNB_RESULT are the tensors' types. A word of the weights or of the packed
 * pixels is an f32, or two inputs in a build that multiplies pairs of bf16. */
#define DNNB_MAY_FLUSH_BF16

#include "conv/nchw_api.h"
#include "simd/convert.h"
#include "ukernel/finish.h"

enum { VECTORS = DNNB_SIX_ROW_VECTORS, PANEL = VECTORS * LANES, PANEL_BYTES = VECTORS * VEC_BYTES };
enum { STEPS_UNROLLED = 4, PLANES_AHEAD = 4, PLANES_AT_ONCE = 4 };

#ifdef DNNB_ARITHMETIC_BF16
enum { WORD_INPUTS = 2 };
#else
enum { WORD_INPUTS = 1 };
#endif

INLINE int64_t steps_of(const nchw_args *args) {
    return (args->inputs + WORD_INPUTS - 1) / WORD_INPUTS;
}

INLINE int64_t source_bytes(int64_t pixels) { return pixels * type_bytes(DNNB_SOURCE); }

INLINE int64_t result_bytes(int64_t pixels) { return pixels * type_bytes(DNNB_RESULT); }

/* A widened bf16 is the upper half of its word. */
INLINE void gather_value(float *packed, int64_t input, int64_t lane, const char *from) {
    char *word = (char *)(packed + input / WORD_INPUTS * PANEL + lane);
    const int64_t half = WORD_INPUTS == 2 ? input % 2 : DNNB_SOURCE == DNNB_BF16;
    memcpy(word + source_bytes(half), from, (size_t)source_bytes(1));
}

/* `next` is the plane of a pair's second input, or null if there is none. */
INLINE vi load_step(const char *from, const char *next, int64_t at, int64_t lanes) {
    const vu first = (vu)load_widened(DNNB_SOURCE, from + source_bytes(at), lanes);
    if (WORD_INPUTS == 1)
        return (vi)first;
    return (vi)(first >> 16) |
           (next ? load_widened(DNNB_SOURCE, next + source_bytes(at), lanes) : vi_splat(0));
}

/* Reads each plane in order, and leaves each panel's rows side by side. */
static void pack(const nchw_args *args, const nchw_task *task, char *packed) {
    const int64_t panel_stride = steps_of(args) * PANEL_BYTES,
                  plane_bytes = source_bytes(args->plane);
    const int64_t whole = task->pixels / PANEL, rest = task->pixels % PANEL;
    const int64_t first = args->reads_in_place ? whole : 0;
    for (int64_t input = args->overread_inputs; input < args->inputs && (rest || !first);
         input += WORD_INPUTS) {
        const char *from = args->src + task->src + input * plane_bytes;
        const char *next = input + 1 < args->inputs ? from + plane_bytes : NULL;
        char *to = packed + input / WORD_INPUTS * PANEL_BYTES + first * panel_stride;
        for (int64_t i = first; i < whole; i++, to += panel_stride) {
            FOR_VECTORS(v, VECTORS) {
                const int64_t at = i * PANEL + v * LANES;
                const int64_t ahead = PLANES_AHEAD + v % WORD_INPUTS;
                __builtin_prefetch(from + source_bytes(at) + ahead * plane_bytes, 0, 2);
                vi_store(to + v * VEC_BYTES, load_step(from, next, at, LANES));
            }
        }
        for (int64_t at = 0; at < rest; at += LANES)
            vi_store(to + at * WORD_BYTES,
                     load_step(from, next, whole * PANEL + at, min_i64(rest - at, LANES)));
    }
}

/* Lanes past the last pixel repeat it, and are not stored. The inner loop follows the source.
 * `packed` starts as zeros, which stay in the halves of words that no bf16 takes. */
static void gather(const nchw_args *args, const nchw_task *task, float *packed) {
    const int64_t *offsets = args->input_offsets, inputs = args->inputs;
    const bool is_by_plane = offsets[inputs - 1] - offsets[0] >= inputs * CACHE_LINE;
    for (int64_t first = 0; first < task->pixels;
         first += PANEL, packed += steps_of(args) * PANEL) {
        const char *pixels[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            pixels[lane] = args->src +
                           args->pixel_offsets[task->src + min_i64(first + lane, task->pixels - 1)];
        const int64_t lanes = min_i64(PANEL, (task->pixels - first + LANES - 1) / LANES * LANES);
        for (int64_t input = 0; is_by_plane && input < inputs; input++)
            for (int64_t lane = 0, at = offsets[input]; lane < lanes; lane += LANES) {
                __builtin_prefetch(pixels[lane] +
                                   offsets[min_i64(input + PLANES_AHEAD, inputs - 1)]);
                UNROLL
                for (int i = 0; i < LANES; i++)
                    gather_value(packed, input, lane + i, pixels[lane + i] + at);
            }
        for (int64_t lane = 0; !is_by_plane && lane < lanes; lane++)
            for (int64_t input = 0; input < inputs; input++)
                gather_value(packed, input, lane, pixels[lane] + offsets[input]);
    }
}

INLINE void reduce_packed(tile *t, int rows, int vectors, const nchw_args *args,
                          const char *const *weights, const char *packed, int64_t first) {
    const int64_t end = steps_of(args) * WORD_BYTES;
    int64_t at = first * WORD_BYTES;
    packed += first * PANEL_BYTES;
    for (; vectors > 1 ? (end - at) % (STEPS_UNROLLED * WORD_BYTES) : at != end;
         at = opaque(at + WORD_BYTES)) {
        tile_step(t, rows, vectors, weights, at, packed);
        packed += PANEL_BYTES;
    }
    for (; vectors > 1 && at != end; at = opaque(at + STEPS_UNROLLED * WORD_BYTES)) {
        UNROLL
        for (int i = 0; i < STEPS_UNROLLED; i++)
            tile_step(t, rows, vectors, weights, at + i * WORD_BYTES, packed + i * PANEL_BYTES);
        packed += STEPS_UNROLLED * PANEL_BYTES;
    }
}

/* There are more planes than the hardware follows, so a step may fetch the next panel's row. */
INLINE void reduce_in_place(tile *t, int rows, int vectors, bool fetches, const nchw_args *args,
                            const char *const *weights, const char *from, int64_t inputs) {
    const int64_t end = inputs * WORD_BYTES, plane_bytes = source_bytes(args->plane);
    for (int64_t at = 0; at != end; at = opaque(at + WORD_BYTES), from += plane_bytes) {
        UNROLL
        for (int line = 0; line < PANEL_BYTES; line += CACHE_LINE)
            if (fetches)
                __builtin_prefetch(from + 2 * PANEL_BYTES - 1 - line, 0, 2);
        tile_step(t, rows, vectors, weights, at, from);
    }
}

NOINLINE void finish_run(short_epilogue folded, const float *sums, int64_t stride, char *dst,
                         int64_t pixels) {
    for (; pixels > 0; pixels -= LANES, sums += stride, dst += result_bytes(LANES)) {
        const int64_t lanes = min_i64(pixels, LANES);
        vf value = vf_load(sums);
        if (folded.sums)
            value = vf_fma(vf_load_as(DNNB_RESULT, dst, lanes), vf_splat(folded.sum_scale), value);
        if (folded.clamps)
            value = vf_clamp(value, vf_splat(folded.low), vf_splat(folded.high));
        vf_store_as(DNNB_RESULT, dst, value, lanes);
    }
}

/* Narrowing needs more registers than 16, so there it works on a copy. */
INLINE void finish(tile *t, int rows, int vectors, const nchw_args *args, char *dst,
                   const int64_t *planes, bool is_whole, int64_t pixels) {
    const bool fits = DNNB_RESULT == DNNB_F32 || VECTORS == (int)MAX_VECTORS;
    if (fits && (is_whole || TAKES_SPARE_LANES)) {
        int64_t columns[MAX_VECTORS];
        FOR_VECTORS(v, vectors)
            columns[v] = result_bytes(v * LANES);
        finish_as(DNNB_RESULT, t, rows, vectors, &args->folded,
                  (tile_target){dst, planes, columns, 0, vectors * LANES - pixels});
        return;
    }
    _Alignas(VEC_BYTES) float sums[MAX_ROWS][PANEL];
    tile_store(t, rows, vectors, (char *)sums, PANEL_BYTES);
    for (int r = 0; r < rows; r++)
        finish_run(args->folded, sums[r], LANES, dst + planes[r], pixels);
}

INLINE void find_rows(int rows, const nchw_args *args, int64_t output, const char **weights,
                      int64_t *planes) {
    FOR_ROWS(r, rows) {
        weights[r] = args->weights + (output + r) * args->weight_stride;
        planes[r] = (output + r) * result_bytes(args->plane);
    }
}

INLINE void start_from_bias(tile *t, int rows, int vectors, const float *bias) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = vf_broadcast(bias + r);
    }
}

INLINE void run_whole_panels(int rows, const nchw_args *args, const nchw_task *task, int64_t output,
                             const char *packed) {
    const bool is_in_place = DNNB_SOURCE == DNNB_F32 && args->reads_in_place;
    const char *weights[MAX_ROWS];
    int64_t planes[MAX_ROWS];
    find_rows(rows, args, output, weights, planes);
    char *dst = args->dst + task->dst;

    int64_t left = task->pixels;
    for (; left >= PANEL;
         left -= PANEL, dst += result_bytes(PANEL), packed += steps_of(args) * PANEL_BYTES) {
        tile t;
        FOR_ROWS(r, rows)
            __builtin_prefetch(dst + planes[r] + result_bytes(PANEL), 1);
        start_from_bias(&t, rows, VECTORS, args->bias + output);
        const char *in_place = args->src + task->src + (task->pixels - left) * WORD_BYTES;
        if (is_in_place && output == task->first_output)
            reduce_in_place(&t, rows, VECTORS, true, args, weights, in_place, args->inputs);
        else if (is_in_place)
            reduce_in_place(&t, rows, VECTORS, false, args, weights, in_place, args->inputs);
        else
            reduce_packed(&t, rows, VECTORS, args, weights, packed, 0);
        finish(&t, rows, VECTORS, args, dst, planes, true, PANEL);
    }
}

INLINE void run_rest(int rows, const nchw_args *args, const nchw_task *task, int64_t output,
                     const char *packed) {
    const char *weights[MAX_ROWS];
    int64_t planes[MAX_ROWS];
    const int64_t left = task->pixels % PANEL, done = task->pixels - left;
    const int64_t in_place = DNNB_SOURCE == DNNB_F32 ? args->overread_inputs : 0;
    find_rows(rows, args, output, weights, planes);
    FOR_VECTORS(v, VECTORS)
        if (v == (left - 1) / LANES) {
            tile t;
            start_from_bias(&t, rows, v + 1, args->bias + output);
            reduce_in_place(&t, rows, v + 1, false, args, weights,
                            args->src + task->src + source_bytes(done), in_place);
            reduce_packed(&t, rows, v + 1, args, weights,
                          packed + done * steps_of(args) * WORD_BYTES, in_place);
            finish(&t, rows, v + 1, args, args->dst + task->dst + result_bytes(done), planes, false,
                   left);
        }
}

/* In one function with the whole panels, gcc spills the partial one's sums on NEON. */
#define TILE(rows, vectors)                                                                        \
    NOINLINE void nchw_tile_##rows##_rest(const nchw_args *args, const nchw_task *task,            \
                                          int64_t output, const char *packed) {                    \
        run_rest(rows, args, task, output, packed);                                                \
    }                                                                                              \
    NOINLINE void nchw_tile_##rows(const nchw_args *args, const nchw_task *task, int64_t output,   \
                                   const char *packed) {                                           \
        run_whole_panels(rows, args, task, output, packed);                                        \
        if (task->pixels % PANEL)                                                                  \
            nchw_tile_##rows##_rest(args, task, output, packed);                                   \
    }
ROWS_TO_6(TILE, VECTORS)
#define ENTRY(rows, vectors) nchw_tile_##rows,
static void (*const TILES[MAX_ROWS])(const nchw_args *, const nchw_task *, int64_t,
                                     const char *) = {ROWS_TO_6(ENTRY, VECTORS)};

/* Adds a few planes to each output's sums. */
INLINE void add_planes(int rows, int planes, bool fetches, const nchw_args *args,
                       const nchw_task *task, int64_t input, float *sums) {
    const char *from[MAX_ROWS], *weights = args->weights + task->first_output * args->weight_stride;
    const int64_t ahead = source_bytes(planes * args->plane);
    tile w;
    FOR_ROWS(p, planes) {
        from[p] = args->src + task->src + (input + p) * source_bytes(args->plane);
        FOR_VECTORS(r, rows)
            w.at[p][r] = vf_broadcast(weights + r * args->weight_stride + (input + p) * WORD_BYTES);
    }
    for (int64_t at = 0, left = task->pixels; left > 0; at += source_bytes(LANES), left -= LANES) {
        vf totals[MAX_VECTORS];
        FOR_VECTORS(r, rows)
            totals[r] = vf_load(sums + r * LANES);
        FOR_ROWS(p, fetches ? planes : 0)
            __builtin_prefetch(from[p] + at + ahead, 0, 2);
        FOR_ROWS(p, planes) {
            const vf x = left >= LANES ? vf_load_as(DNNB_SOURCE, from[p] + at, LANES)
                                       : vf_load_as(DNNB_SOURCE, from[p] + at, left);
            FOR_VECTORS(r, rows)
                totals[r] = vf_fma(x, w.at[p][r], totals[r]);
        }
        FOR_VECTORS(r, rows)
            vf_store(sums + r * LANES, totals[r]);
        sums += rows * LANES;
    }
}

/* With so few outputs the time goes into reading. So the sums wait in the first-level cache, and
 * the planes are read in long runs, a few side by side. */
INLINE void stream_planes(int rows, const nchw_args *args, const nchw_task *task, float *sums) {
    const int64_t vectors = (task->pixels + LANES - 1) / LANES;
    for (int64_t v = 0; v < vectors; v++)
        FOR_VECTORS(r, rows)
            vf_store(sums + (v * rows + r) * LANES, vf_splat(args->bias[task->first_output + r]));
    int64_t input = 0;
    for (; input + PLANES_AT_ONCE <= args->inputs; input += PLANES_AT_ONCE)
        if (args->fetches_planes)
            add_planes(rows, PLANES_AT_ONCE, true, args, task, input, sums);
        else
            add_planes(rows, PLANES_AT_ONCE, false, args, task, input, sums);
    for (; input < args->inputs; input++)
        add_planes(rows, 1, false, args, task, input, sums);
    for (int r = 0; r < rows; r++)
        finish_run(args->folded, sums + r * LANES, rows * LANES,
                   args->dst + task->dst + result_bytes((task->first_output + r) * args->plane),
                   task->pixels);
}

/* With so few inputs the time goes into writing, so each plane is written in one run. The last
 * vector overlaps the one before. */
INLINE void spread_planes(int inputs, const nchw_args *args, const nchw_task *task) {
    const short_epilogue folded = args->folded;
    const char *src = args->src + task->src;
    const int64_t plane = args->plane, last = task->pixels - LANES;
    for (int64_t output = task->first_output; output < task->end_output; output++) {
        const vf bias = vf_splat(args->bias[output]);
        char *dst = args->dst + task->dst + result_bytes(output * plane);
        vf weights[MAX_VECTORS];
        FOR_VECTORS(i, inputs)
            weights[i] =
                vf_broadcast(args->weights + output * args->weight_stride + i * WORD_BYTES);
        for (int64_t next = 0; next < last + LANES; next += LANES) {
            const int64_t at = min_i64(next, last);
            vf sum = bias;
            FOR_VECTORS(i, inputs)
                sum = vf_fma(vf_load_as(DNNB_SOURCE, src + source_bytes(i * plane + at), LANES),
                             weights[i], sum);
            if (folded.clamps)
                sum = vf_clamp(sum, vf_splat(folded.low), vf_splat(folded.high));
            vf_store_as(DNNB_RESULT, dst + result_bytes(at), sum, LANES);
        }
    }
}

void conv_nchw_spreading(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const nchw_args *args = raw;
    FOR_VECTORS(i, NCHW_MOST_SPREAD_INPUTS)
        if (args->inputs == i + 1)
            spread_planes(i + 1, args, &args->tasks[task_index]);
}

void conv_nchw_streaming(const void *raw, int64_t task_index, int64_t thread) {
    const nchw_args *args = raw;
    const nchw_task *task = &args->tasks[task_index];
    float *sums = (float *)buffer_of(args->packed, thread);
    if (task->end_output - task->first_output == 1)
        stream_planes(1, args, task, sums);
    else
        stream_planes(NCHW_MOST_STREAMED_OUTPUTS, args, task, sums);
}

void conv_nchw(const void *raw, int64_t task_index, int64_t thread) {
    const nchw_args *args = raw;
    const nchw_task *task = &args->tasks[task_index];
    char *packed = buffer_of(args->packed, thread);
    if (args->pixel_offsets)
        gather(args, task, (float *)packed);
    else
        pack(args, task, packed);
    int64_t tiles = (task->end_output - task->first_output + MAX_ROWS - 1) / MAX_ROWS;
    for (int64_t output = task->first_output, rows; tiles > 0; tiles--, output += rows) {
        rows = (task->end_output - output) / tiles;
        TILES[rows - 1](args, task, output, packed);
    }
}
