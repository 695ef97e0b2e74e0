/* Packs pairs of pixels into words, around a microkernel whose step is a vector of such words. */
#include "conv/bwd_weights_by_tap_api.h"
#include "conv/bwd_weights_task.h"
#include "simd/convert.h"

enum { ITEM_BYTES = 2, STEP_PIXELS = 2 * LANES, PANEL_WIDTH = 2 * LANES };
enum { PANEL_ROW_BYTES = 2 * VEC_BYTES, STEP_BYTES = LANES * PANEL_ROW_BYTES };

typedef struct {
    const char *src[STEP_PIXELS], *diff_dst[STEP_PIXELS];
} step_pixels;

/* Goes through a task's pixels, of which `left` remain. */
typedef struct {
    int64_t place[TAP_BOX_RANK], src, diff_dst, left;
} walk;

static void locate(walk *w, const bwd_weights_by_tap_args *args, const tap_task *task) {
    int64_t number = task->end_pixel - w->left;
    w->src = task->src;
    w->diff_dst = task->diff_dst;
    for (int axis = TAP_BOX_RANK - 1; axis >= 0 && w->left > 0; axis--) {
        w->place[axis] = number % task->box[axis];
        number /= task->box[axis];
        w->src += w->place[axis] * args->src_steps[axis];
        w->diff_dst += w->place[axis] * args->diff_dst_steps[axis];
    }
}

static void next_pixels(step_pixels *to, walk *w, const bwd_weights_by_tap_args *args,
                        const tap_task *task) {
    int i = 0;
    for (; i < STEP_PIXELS && w->left > 0; i++, w->left--) {
        to->src[i] = args->src + w->src;
        to->diff_dst[i] = args->diff_dst + w->diff_dst;
        for (int axis = TAP_BOX_RANK - 1; axis >= 0; axis--) {
            const bool wraps = ++w->place[axis] == task->box[axis];
            const int64_t moves = wraps ? 1 - task->box[axis] : 1;
            w->src += moves * args->src_steps[axis];
            w->diff_dst += moves * args->diff_dst_steps[axis];
            if (!wraps)
                break;
            w->place[axis] = 0;
        }
    }
    for (; i < STEP_PIXELS; i++)
        to->src[i] = to->diff_dst[i] = args->zeros;
}

/* Up to PANEL_WIDTH channels, and zeros after them. */
INLINE vu load_channels(const char *from, int64_t channels) {
    if (channels >= PANEL_WIDTH)
        return (vu)vi_load(from);
    vu words = (vu)vi_load_n(from, channels / 2);
    if (channels % 2) {
        uint16_t last;
        memcpy(&last, from + (channels - 1) * ITEM_BYTES, sizeof last);
        words |= (vu)((vi_lane_numbers() == (int32_t)channels / 2) & last);
    }
    return words;
}

/* The words of two pixels, for the even channels or the odd. */
INLINE vi paired(vu first, vu second, int parity) {
    return (vi)(parity ? first >> 16 | (second & 0xffff0000) : (first & 0xffff) | second << 16);
}

INLINE void transpose_channels(const char *const *pixels, const char *const *ahead, int64_t at,
                               int64_t channels, char *to, int64_t row_bytes) {
    UNROLL
    for (int parity = 0; parity < 2; parity++) {
        vi words[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++) {
            __builtin_prefetch(ahead[2 * i + parity] + at, 0, 2);
            words[i] = paired(load_channels(pixels[2 * i] + at, channels),
                              load_channels(pixels[2 * i + 1] + at, channels), parity);
        }
        vi_transpose(words);
        UNROLL
        for (int i = 0; i < LANES; i++)
            vi_store(to + (2 * i + parity) * row_bytes, words[i]);
    }
}

NOINLINE void pack_a(const step_pixels *now, const step_pixels *next, int64_t rows, char *to,
                     int64_t row_bytes) {
    int64_t row = 0;
    for (; row + PANEL_WIDTH <= rows; row += PANEL_WIDTH)
        transpose_channels(now->src, next->src, row * ITEM_BYTES, PANEL_WIDTH, to + row * row_bytes,
                           row_bytes);
    if (row < rows)
        transpose_channels(now->src, next->src, row * ITEM_BYTES, rows - row, to + row * row_bytes,
                           row_bytes);
}

INLINE void zip_channels(const char *const *pixels, const char *const *ahead, int64_t at,
                         int64_t channels, char *to, float *bias) {
    const vi ones = vi_splat(0x3f803f80);
    vf sums[2] = {{0}, {0}};
    for (int i = 0; i < STEP_PIXELS; i += 2, to += VEC_BYTES) {
        __builtin_prefetch(ahead[i] + at, 0, 2);
        __builtin_prefetch(ahead[i + 1] + at, 0, 2);
        const vu first = load_channels(pixels[i] + at, channels);
        const vu second = load_channels(pixels[i + 1] + at, channels);
        const vi even = paired(first, second, 0), odd = paired(first, second, 1);
        const vi words[2] = {vi_zip_low(even, odd), vi_zip_high(even, odd)};
        UNROLL
        for (int v = 0; v < 2; v++) {
            vi_store(to + v * STEP_BYTES / 2, words[v]);
            if (bias)
                sums[v] = vf_dot_bf16(sums[v], words[v], ones);
        }
    }
    for (int v = 0; bias && v < 2; v++)
        vf_store(bias + v * LANES, vf_load(bias + v * LANES) + sums[v]);
}

NOINLINE void pack_b(const step_pixels *now, const step_pixels *next, int64_t columns, char *to,
                     int64_t panel_bytes, float *bias) {
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH, to += panel_bytes) {
        const int64_t at = column * ITEM_BYTES, channels = columns - column;
        if (channels >= PANEL_WIDTH && !bias)
            zip_channels(now->diff_dst, next->diff_dst, at, PANEL_WIDTH, to, NULL);
        else
            zip_channels(now->diff_dst, next->diff_dst, at, channels, to,
                         bias ? bias + column : NULL);
    }
}

static void multiply(const bwd_weights_by_tap_args *args, const tap_task *task, int64_t steps,
                     bool is_first, bool is_last, int64_t thread) {
    static const _Alignas(CACHE_LINE) float zeros[PANEL_WIDTH];
    const int64_t item = args->folded.gives_bf16 ? ITEM_BYTES : (int64_t)sizeof(float);
    const int64_t vectors[] = {0, LANES * item}, kept = is_first && is_last ? 0 : task->rows;
    const brgemm_run run = {.steps = steps};
    char *result = (char *)copy_of(&args->weights, task->slice) + task->result * item;
    for (int64_t panel = 0; panel * PANEL_WIDTH < task->columns; panel++) {
        char *sums = buffer_of(args->sums, thread) + panel * kept * PANEL_ROW_BYTES;
        brgemm_call call = {
            .a = buffer_of(args->packed_src, thread),
            .b = buffer_of(args->packed_diff_dst, thread) +
                 panel * args->kc / STEP_PIXELS * STEP_BYTES,
            .initial = is_first ? (const char *)zeros : sums,
            .a_rows = args->packed_rows,
            .runs = &run,
            .end_runs = &run + 1,
            .sums = sums,
            .initial_stride = is_first ? 0 : PANEL_ROW_BYTES,
            .sum_stride = PANEL_ROW_BYTES,
            .folded = is_last ? &args->folded : NULL,
            .target = {result + panel * args->panel_elements * item, args->result_rows, vectors, 0,
                       0},
            .fetches_target = is_last,
        };
        const int64_t mr = args->microkernel.mr, whole = task->rows / mr;
        const brgemm_kernel kernel = args->microkernel.by_vectors[1];
        kernel(&call, mr, whole);
        call.a_rows += whole * mr;
        call.target.pixels += whole * mr;
        call.sums += whole * mr * call.sum_stride;
        call.initial += whole * mr * call.initial_stride;
        if (task->rows % mr)
            kernel(&call, task->rows % mr, 1);
    }
}

/* Zeros times an infinity of the other operand gave NaN there. */
static void clear_spare_lanes(const bwd_weights_by_tap_args *args, const tap_task *task) {
    const int64_t item = args->folded.gives_bf16 ? ITEM_BYTES : (int64_t)sizeof(float);
    const int64_t used = task->columns % PANEL_WIDTH;
    const int64_t first = task->result + task->columns / PANEL_WIDTH * args->panel_elements + used;
    char *spare = (char *)copy_of(&args->weights, task->slice) + first * item;
    for (int64_t row = 0; used && row < task->rows; row++)
        memset(spare + args->result_rows[row], 0, (size_t)((PANEL_WIDTH - used) * item));
}

void bwd_weights_by_tap(const void *raw, int64_t task_index, int64_t thread) {
    const bwd_weights_by_tap_args *args = raw;
    const tap_task *task = &args->tasks[task_index];
    char *a = buffer_of(args->packed_src, thread), *b = buffer_of(args->packed_diff_dst, thread);
    float *bias = task->bias < 0 ? NULL : copy_of(&args->bias, task->slice) + task->bias;
    for (int64_t column = 0; bias && column < task->columns; column += PANEL_WIDTH)
        memset(bias + column, 0, PANEL_ROW_BYTES);
    if (args->microkernel.setup)
        args->microkernel.setup(args->microkernel.a_bytes);
    const int64_t block_steps = args->kc / STEP_PIXELS;
    walk w = {.left = task->end_pixel - task->first_pixel};
    locate(&w, args, task);
    int64_t left = (w.left + STEP_PIXELS - 1) / STEP_PIXELS, turn = 0;
    step_pixels pixels[2];
    next_pixels(&pixels[0], &w, args, task);
    for (bool is_first = true; is_first || left > 0; is_first = false) {
        const int64_t steps = min_i64(left, block_steps);
        for (int64_t step = 0; step < steps; step++, turn ^= 1) {
            next_pixels(&pixels[!turn], &w, args, task);
            pack_a(&pixels[turn], &pixels[!turn], task->rows, a + step * VEC_BYTES,
                   args->packed_rows[1]);
            pack_b(&pixels[turn], &pixels[!turn], task->columns, b + step * STEP_BYTES,
                   block_steps * STEP_BYTES, bias);
        }
        left -= steps;
        multiply(args, task, steps, is_first, left == 0, thread);
    }
    clear_spare_lanes(args, task);
}
