/* The weights' gradient by Winograd's algorithm, in f32; winograd_api.h has the method. */
#include "conv/winograd_floats.h"

#include "conv/bwd_weights_task.h"
#include "conv/winograd_source.h"
#include "ukernel/tile.h"

/* The hardware does not follow as many streams as there are points. */
enum { BYTES_AHEAD = 2 * CACHE_LINE };
enum { LOW_ROWS = 4, POINT_OF_ONES = (ACROSS > 1) * DOWN + (DOWN > 1) };

INLINE void evaluate_vector(const winograd_source *diff_dst, const winograd_patch *patch,
                            bool is_inside, int64_t lanes, const char *corner, char *to) {
    const int64_t point_stride = diff_dst->point_stride;
    vf across[ACROSS][DOWN_OUTPUTS], c[MOST_POINTS];
    for (int y = 0; y < DOWN_OUTPUTS; y++) {
        FOR_POINTS(x, ACROSS_OUTPUTS)
            c[x] = load_input(diff_dst, patch, is_inside, lanes, corner, y, x);
        evaluate(ACROSS, ACROSS_OUTPUTS, c);
        FOR_POINTS(x, ACROSS)
            across[x][y] = c[x];
    }
    for (int x = 0; x < ACROSS; x++) {
        FOR_POINTS(y, DOWN_OUTPUTS)
            c[y] = across[x][y];
        evaluate(DOWN, DOWN_OUTPUTS, c);
        FOR_POINTS(y, DOWN)
            vf_store(to + (x * DOWN + y) * point_stride, c[y]);
    }
}

/* A task's block of patches against one panel. */
typedef struct {
    const winograd_gradient_args *args;
    const winograd_gradient_task *task;
    int64_t first_patch, patches, inputs, panel, outputs, vectors;
    char *src, *diff_dst, *sums;
} product;

static void transform_gradients(const product *p) {
    const winograd_source *diff_dst = &p->args->diff_dst;
    const int64_t *vectors = diff_dst->vectors + p->panel * p->args->panel_width / LANES;
    for (int64_t i = 0; i < p->patches; i++) {
        const winograd_patch *patch = &diff_dst->patches[p->first_patch + i];
        const bool is_whole = patch->rows == DOWN_OUTPUTS && patch->columns == ACROSS_OUTPUTS;
        for (int64_t v = 0; v < p->vectors; v++) {
            const char *corner = diff_dst->data.base + patch->src + vectors[v];
            const int64_t lanes = min_i64(LANES, p->outputs - v * LANES);
            char *to = p->diff_dst + i * diff_dst->patch_stride + v * VEC_BYTES;
            if (is_whole && lanes == LANES)
                evaluate_vector(diff_dst, patch, true, LANES, corner, to);
            else
                evaluate_vector(diff_dst, patch, false, lanes, corner, to);
        }
    }
}

/* At the point 1, a patch's polynomial is the sum of its gradients. */
static void add_to_bias(const product *p, float *bias) {
    const winograd_source *diff_dst = &p->args->diff_dst;
    for (int64_t v = 0; v < p->vectors; v++) {
        const char *sums = p->diff_dst + POINT_OF_ONES * diff_dst->point_stride + v * VEC_BYTES;
        vf sum = {0};
        for (int64_t i = 0; i < p->patches; i++)
            sum += vf_load(sums + i * diff_dst->patch_stride);
        vf_store(bias + v * LANES, vf_load(bias + v * LANES) + sum);
    }
}

INLINE void multiply_rows(int rows, int vectors, const product *p, const char *inputs,
                          const char *gradients, char *sums, const char **ahead) {
    const int64_t row_bytes = p->args->diff_dst.patch_stride;
    const char *data[MAX_ROWS];
    FOR_ROWS(r, rows) {
        data[r] = inputs + r * WORD_BYTES;
        FOR_VECTORS(v, vectors)
            __builtin_prefetch(sums + r * row_bytes + v * VEC_BYTES, 1);
    }
    tile t;
    tile_clear(&t, rows, vectors);
    tile_steps(&t, rows, vectors, data, 0, p->args->src.patch_stride, gradients, row_bytes,
               p->patches, ahead);
    if (p->first_patch == p->task->first_patch)
        tile_store(&t, rows, vectors, sums, row_bytes);
    else
        tile_add_to(&t, rows, vectors, sums, row_bytes);
}

/* The last tile may take up to three rows too many, for which the buffers have room. The tiles
 * fetch the next point's gradients, and then its inputs. */
INLINE void multiply_points(int vectors, const product *p) {
    const winograd_source *src = &p->args->src, *diff_dst = &p->args->diff_dst;
    for (int64_t k = 0; k < POINTS; k++) {
        const char *inputs = p->src + k * src->point_stride;
        const char *gradients = p->diff_dst + k * diff_dst->point_stride;
        const char *ahead = gradients + diff_dst->point_stride;
        const char *end = ahead + p->patches * diff_dst->patch_stride;
        char *sums = p->sums + k * p->args->point_bytes;
        for (int64_t left = p->inputs, rows; left > 0; left -= rows) {
            rows =
                left > 2 * LOW_ROWS || (left > LOW_ROWS && left <= MAX_ROWS) ? MAX_ROWS : LOW_ROWS;
            if (rows == MAX_ROWS)
                multiply_rows(MAX_ROWS, vectors, p, inputs, gradients, sums, &ahead);
            else
                multiply_rows(LOW_ROWS, vectors, p, inputs, gradients, sums, &ahead);
            inputs += rows * WORD_BYTES;
            sums += rows * diff_dst->patch_stride;
            if (end && ahead >= end)
                ahead = p->src + (k + 1) * src->point_stride, end = NULL;
        }
    }
}

#define TILE(vectors)                                                                              \
    NOINLINE void winograd_tile_##vectors(const product *p) { multiply_points(vectors, p); }
// clang-format off
TILE(1) TILE(2)
#if DNNB_SIX_ROW_VECTORS == 4
TILE(3) TILE(4)
#define WIDER_TILES winograd_tile_3, winograd_tile_4
#else
#define WIDER_TILES
#endif
static void (*const TILES[])(const product *) = {winograd_tile_1, winograd_tile_2, WIDER_TILES};
// clang-format on

/* The taps of one input channel, for one vector of outputs. */
INLINE void emit_taps(const product *p, const char *sums, vi is_output, float *result) {
    const winograd_gradient_args *args = p->args;
    const int64_t *tap_rows = args->tap_rows + p->task->slice * DOWN_TAPS * ACROSS_TAPS;
    vf down[DOWN_TAPS][ACROSS], m[MOST_POINTS];
    for (int x = 0; x < ACROSS; x++) {
        FOR_POINTS(y, DOWN) {
            const char *at = sums + (x * DOWN + y) * args->point_bytes;
            __builtin_prefetch(at + BYTES_AHEAD);
            m[y] = vf_load(at) * args->scales[x * DOWN + y];
        }
        gather(DOWN, DOWN_TAPS, m);
        FOR_POINTS(y, DOWN_TAPS)
            down[y][x] = m[y];
    }
    for (int y = 0; y < DOWN_TAPS; y++, tap_rows += ACROSS_TAPS) {
        FOR_POINTS(x, ACROSS)
            m[x] = down[y][x];
        gather(ACROSS, ACROSS_TAPS, m);
        FOR_POINTS(x, ACROSS_TAPS)
            if (tap_rows[x] >= 0) {
                float *to = result + tap_rows[x] * args->panel_width;
                __builtin_prefetch((char *)to + BYTES_AHEAD, 1);
                vi_store(to, (vi)m[x] & is_output);
            }
    }
}

/* Lanes past the last output hold anything, and are stored as zeros. */
static void emit_panel(const product *p) {
    const winograd_gradient_args *args = p->args;
    const int64_t width = args->panel_width, first_input = p->task->first_vector * LANES;
    float *result = copy_of(&args->weights, p->task->copy);
    result += (p->panel * args->rows + first_input) * width;
    for (int64_t input = 0; input < p->inputs; input++)
        for (int64_t lane = 0; lane < width; lane += LANES)
            emit_taps(p, p->sums + (input * width + lane) * WORD_BYTES,
                      vi_lane_numbers() < (int32_t)(p->outputs - lane),
                      result + input * width + lane);
}

static void run_panel(product *p) {
    const winograd_gradient_args *args = p->args;
    const winograd_gradient_task *task = p->task;
    p->outputs = min_i64(args->panel_width, args->diff_dst.channels - p->panel * args->panel_width);
    p->vectors = (p->outputs + LANES - 1) / LANES;
    transform_gradients(p);
    if (args->bias.first && task->slice == 0 && task->first_vector == 0) {
        float *bias = copy_of(&args->bias, task->copy) + p->panel * args->panel_width;
        if (p->first_patch == task->first_patch)
            memset(bias, 0, (size_t)args->panel_width * sizeof(float));
        add_to_bias(p, bias);
    }
    TILES[p->vectors - 1](p);
    if (p->first_patch + p->patches == task->end_patch)
        emit_panel(p);
}

void winograd_bwd_weights(const void *raw, int64_t task_index, int64_t thread) {
    const winograd_gradient_args *args = raw;
    const winograd_gradient_task *task = &args->tasks[task_index];
    const winograd_source *src = &args->src;
    const winograd_patch *patches = src->patches + task->slice * src->patch_count;
    const bool keeps_sums = task->end_patch - task->first_patch > args->block;
    product p = {
        .args = args,
        .task = task,
        .inputs = min_i64(task->end_vector * LANES, src->channels) - task->first_vector * LANES,
        .src = buffer_of(src->points, thread),
        .diff_dst = buffer_of(args->diff_dst.points, thread),
    };
    for (p.first_patch = task->first_patch; p.first_patch < task->end_patch;
         p.first_patch += args->block) {
        p.patches = min_i64(args->block, task->end_patch - p.first_patch);
        for (int64_t i = 0; i < p.patches; i++)
            transform_patch(src, &patches[p.first_patch + i], src->data.base, task->first_vector,
                            task->end_vector, p.src + i * src->patch_stride);
        p.sums = buffer_of(args->sums, thread);
        for (p.panel = task->first_panel; p.panel < task->end_panel; p.panel++) {
            run_panel(&p);
            p.sums += keeps_sums * POINTS * args->point_bytes;
        }
    }
}
