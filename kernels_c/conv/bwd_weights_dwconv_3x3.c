/* The gradient of depthwise weights over segments of lines, with all its sums in registers.
 * Every piece begins a vector. DNNB_SOURCE is the type of both operands. */
#include "conv/bwd_weights_task.h"
#include "conv/dwconv_3x3.h"

/* One piece of one strip. */
typedef struct {
    const bwd_weights_args *args;
    const conv_strip *strip;
    const brgemm_run *runs;
    const char *src, *diff_dst;
    int64_t columns, lanes;
    float *weights, *bias;
} sweep;

typedef struct {
    vf at[FILTER_ROWS][FILTER_TAPS];
} filter;

INLINE void add_column(filter *f, int rows, int tap, input_column column, vf gradient) {
    FOR_FILTER_ROWS(r, rows)
        f->at[r][tap] = vf_fma_in_place(f->at[r][tap], (vf)column.at[r], gradient);
}

INLINE void add_to(float *to, vf sum) { vf_store(to, vf_load(to) + sum); }

INLINE void roll(int rows, int stride, int64_t lanes, const sweep *s) {
    const bwd_weights_args *args = s->args;
    const int64_t outputs = s->strip->rows, step = args->diff_dst_column_bytes;
    const int64_t first = s->strip->first_pixel, end = first + s->strip->tiles * outputs;
    inputs in = {.lanes = lanes, .column_bytes = args->column_bytes};
    filter f;
    vf bias = {0};
    FOR_FILTER_ROWS(r, rows) {
        in.rows[r] = s->src + s->runs[r].offset;
        FOR_TAPS(tap)
            f.at[r][tap] = (vf){0};
    }
    for (int64_t pixel = first; pixel < end; pixel += outputs) {
        const char *from = s->diff_dst + args->diff_dst_pixels[pixel];
        vf gradient = vf_load_as(DNNB_SOURCE, from, lanes);
        in.at = args->src_pixels[pixel];
        if (s->columns & CONV_HAS_FIRST)
            add_column(&f, rows, 0, next_column(DNNB_SOURCE, rows, &in), gradient);
        else
            in.at += in.column_bytes;
        input_column column = next_column(DNNB_SOURCE, rows, &in);
        for (int64_t left = outputs - 1; left > 0; left = opaque(left - 1)) {
            const vf next = vf_load_as(DNNB_SOURCE, from += step, lanes);
            bias += gradient;
            add_column(&f, rows, 1, column, gradient);
            if (stride == 1)
                add_column(&f, rows, 0, column, next);
            column = next_column(DNNB_SOURCE, rows, &in);
            add_column(&f, rows, 2, column, gradient);
            if (stride == 2) {
                add_column(&f, rows, 0, column, next);
                column = next_column(DNNB_SOURCE, rows, &in);
            }
            gradient = next;
        }
        bias += gradient;
        add_column(&f, rows, 1, column, gradient);
        if (s->columns & CONV_HAS_LAST)
            add_column(&f, rows, 2, next_column(DNNB_SOURCE, rows, &in), gradient);
    }
    FOR_FILTER_ROWS(r, rows) {
        FOR_TAPS(tap)
            add_to(s->weights + (s->runs[r].first_step + tap) * args->panel_width, f.at[r][tap]);
    }
    if (s->bias)
        add_to(s->bias, bias);
}

#define KERNEL(rows, stride)                                                                       \
    NOINLINE void roll_##rows##_by_##stride(const sweep *s) {                                      \
        if (s->lanes == LANES)                                                                     \
            roll(rows, stride, LANES, s);                                                          \
        else                                                                                       \
            roll(rows, stride, s->lanes & (LANES - 1), s);                                         \
    }
EACH_FILTER(KERNEL)
#define ENTRY(rows, stride) [(stride) - 1][rows] = roll_##rows##_by_##stride,
static void (*const KERNELS[2][FILTER_ROWS + 1])(const sweep *) = {EACH_FILTER(ENTRY)};

static void run_piece(const bwd_weights_args *args, const bwd_weights_task *task, int64_t panel,
                      int64_t piece, const bwd_weights_block *block) {
    const int64_t lane = args->src_pieces[piece].lane;
    float *bias = bias_row(args, task, panel);
    sweep s = {
        .args = args,
        .src = args->src + args->src_pieces[piece].offset,
        .diff_dst = args->diff_dst + args->diff_dst_pieces[piece].offset,
        .weights = weight_row(args, task, panel, 0) + lane,
        .lanes = args->src_pieces[piece].lanes,
        .bias = bias ? bias + lane : NULL,
    };
    for (int64_t i = block->first_strip; i < block->end_strip; i++) {
        s.strip = &args->strips[i];
        const conv_window *window = &args->windows[s.strip->tap_class];
        const int64_t *run_starts = args->run_starts + s.strip->tap_class;
        s.runs = args->runs + run_starts[0];
        s.columns = window->columns;
        KERNELS[window->stride - 1][run_starts[1] - run_starts[0]](&s);
    }
}

void bwd_weights_dwconv_3x3(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bwd_weights_args *args = raw;
    const bwd_weights_task *task = &args->tasks[task_index];
    clear_panels(args, task);
    for (int64_t i = task->first_block; i < task->end_block; i++)
        for (int64_t panel = task->first_panel; panel < task->end_panel; panel++)
            for (int64_t piece = args->panels[panel].first_piece;
                 piece < args->panels[panel].end_piece; piece++)
                run_piece(args, task, panel, piece, &args->blocks[i]);
}
