/* The backward pass, all in f32. An LBR GRU's `d_z` has the slots o, u, r and r's product with o,
 * so that the gates of either matrix are adjacent. */
#include "rnn/product.h"
#include "ukernel/eltwise.h"

typedef struct {
    const rnn_args *args;
    const rnn_direction *own;
    int64_t time, before, after, first_row, rows;
} part;

/* One row of one step. `slot` is the floats from one gate to the next. */
typedef struct {
    const float *z, *h, *old_h, *c, *old_c, *d_h, *peephole;
    float *d_z, *d_old_h, *d_c, *d_middle;
    int64_t slot;
} row_set;

INLINE void add_to(float *to, vf value) { vf_store(to, vf_load(to) + value); }

static void add_products(const rnn_matrix *matrix, const char *a, int64_t a_stride, char *result,
                         int64_t result_stride, int64_t rows, int64_t first, int64_t end) {
    for (int64_t block = first; block < end; block++) {
        const product p = {
            .a = a,
            .a_stride = a_stride,
            .panel = panel_of(matrix, block, 0),
            .steps = matrix->steps,
            .initial = result + block * BLOCK_BYTES,
            .initial_stride = result_stride,
            .result = result + block * BLOCK_BYTES,
            .result_stride = result_stride,
        };
        multiply(&p, rows);
    }
}

INLINE row_set row_at(const part *at, int64_t row) {
    const rnn_direction *own = at->own;
    const int64_t slot = at->args->blocks * BLOCK;
    return (row_set){
        .z = (const float *)row_of(&own->z, at->time, row),
        .h = (const float *)row_of(&own->h, at->after, row),
        .old_h = (const float *)row_of(&own->h, at->before, row),
        .c = (const float *)row_of(&own->c, at->after, row),
        .old_c = (const float *)row_of(&own->c, at->before, row),
        .d_h = (const float *)row_of(&own->d_h, at->after, row),
        .peephole = own->peephole,
        .d_z = (float *)row_of(&own->d_z, at->time, row),
        .d_old_h = (float *)row_of(&own->d_h, at->before, row),
        .d_c = (float *)row_of(&own->d_c, 0, row),
        .d_middle = own->d_middle + row * slot,
        .slot = slot,
    };
}

INLINE vf peep(const row_set *s, int gate, int64_t at, vf slope, vf sum) {
    return s->peephole ? vf_fma(vf_load(s->peephole + gate * s->slot + at), slope, sum) : sum;
}

static void lstm_row(const row_set *s, bool is_projected) {
    for (int64_t at = 0; at < s->slot; at += LANES) {
        const vf i = vf_load(s->z + at), f = vf_load(s->z + s->slot + at);
        const vf candidate = vf_load(s->z + 2 * s->slot + at), o = vf_load(s->z + 3 * s->slot + at);
        const vf d_h = vf_load((is_projected ? s->d_middle : s->d_h) + at);
        const vf squashed = vf_tanh(vf_load(s->c + at)), d_o = d_h * squashed * o * (1 - o);
        const vf d_c =
            peep(s, 2, at, d_o, vf_load(s->d_c + at) + d_h * o * (1 - squashed * squashed));
        const vf d_i = d_c * candidate * i * (1 - i),
                 d_f = d_c * vf_load(s->old_c + at) * f * (1 - f);
        vf_store(s->d_z + at, d_i);
        vf_store(s->d_z + s->slot + at, d_f);
        vf_store(s->d_z + 2 * s->slot + at, d_c * i * (1 - candidate * candidate));
        vf_store(s->d_z + 3 * s->slot + at, d_o);
        vf_store(s->d_c + at, peep(s, 0, at, d_i, peep(s, 1, at, d_f, d_c * f)));
    }
}

/* Returns the gradient of the attention. A vanilla GRU's r waits for the second product. */
static float gru_row(const row_set *s, bool resets_after, float unattended) {
    vf d_attention = {0};
    for (int64_t at = 0; at < s->slot; at += LANES) {
        const vf u = vf_load(s->z + at), o = vf_load(s->z + 2 * s->slot + at),
                 kept = u * unattended;
        const vf d_h = vf_load(s->d_h + at), d_kept = d_h * (vf_load(s->old_h + at) - o);
        const vf d_o = d_h * (1 - kept) * (1 - o * o);
        d_attention -= d_kept * u;
        add_to(s->d_old_h + at, d_h * kept);
        vf_store(s->d_z + resets_after * s->slot + at, d_kept * kept * (1 - u));
        vf_store(s->d_z + 2 * !resets_after * s->slot + at, d_o);
        if (resets_after) {
            const vf r = vf_load(s->z + s->slot + at), inner = vf_load(s->z + 3 * s->slot + at);
            vf_store(s->d_z + 2 * s->slot + at, d_o * inner * r * (1 - r));
            vf_store(s->d_z + 3 * s->slot + at, d_o * r);
        }
    }
    return vf_sum(d_attention);
}

static void reset_row(const row_set *s) {
    for (int64_t at = 0; at < s->slot; at += LANES) {
        const vf r = vf_load(s->z + s->slot + at), d_middle = vf_load(s->d_middle + at);
        vf_store(s->d_z + s->slot + at, d_middle * vf_load(s->old_h + at) * r * (1 - r));
        add_to(s->d_old_h + at, d_middle * r);
    }
}

static void plain_row(const row_set *s, const rnn_args *args) {
    for (int64_t at = 0; at < s->slot; at += LANES) {
        const vf h = vf_load(s->h + at);
        const vf slope =
            args->cell == RNN_TANH ? 1 - h * h
            : args->cell == RNN_LOGISTIC
                ? h * (1 - h)
                : vf_select(vf_load(s->z + at) > 0, vf_splat(1), vf_splat(args->slope));
        vf_store(s->d_z + at, vf_load(s->d_h + at) * slope);
    }
}

static void through_second_product(const part *at, const char *slopes, int64_t stride) {
    const int64_t row_bytes = at->args->blocks * BLOCK_BYTES;
    char *d_middle = (char *)at->own->d_middle + at->first_row * row_bytes;
    memset(d_middle, 0, (size_t)(at->rows * row_bytes));
    add_products(&at->own->second, slopes, stride, d_middle, row_bytes, at->rows, 0,
                 at->args->blocks);
}

static void run_step(const part *at) {
    const rnn_args *args = at->args;
    const rnn_direction *own = at->own;
    const int64_t end_row = at->first_row + at->rows, slot_bytes = args->blocks * BLOCK_BYTES;
    const char *d_z = row_of(&own->d_z, at->time, at->first_row);
    const bool is_projected = args->cell == RNN_LSTM && args->phases > 1;
    const bool resets_after = args->cell == RNN_LBR_GRU;
    if (is_projected)
        through_second_product(at, row_of(&own->d_h, at->after, at->first_row),
                               own->d_h.row_stride);
    for (int64_t row = at->first_row; row < end_row; row++) {
        const row_set s = row_at(at, row);
        const int64_t place = at->time * args->minibatch + row;
        if (args->cell == RNN_LSTM)
            lstm_row(&s, is_projected);
        else if (args->cell != RNN_GRU && !resets_after)
            plain_row(&s, args);
        else if (own->attention)
            own->d_attention[place] = gru_row(&s, resets_after, 1 - own->attention[place]);
        else
            gru_row(&s, resets_after, 1);
    }
    if (args->cell == RNN_GRU) {
        through_second_product(at, d_z + 2 * slot_bytes, own->d_z.row_stride);
        for (int64_t row = at->first_row; row < end_row; row++) {
            const row_set s = row_at(at, row);
            reset_row(&s);
        }
    }
    add_products(&own->recurrent, d_z + resets_after * slot_bytes, own->d_z.row_stride,
                 row_of(&own->d_h, at->before, at->first_row), own->d_h.row_stride, at->rows, 0,
                 args->state_blocks);
}

void rnn_backward(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const rnn_args *args = raw;
    const rnn_task *task = &args->tasks[task_index];
    part at = {.args = args,
               .own = &args->directions[task->direction],
               .first_row = task->first_row,
               .rows = task->rows};
    for (int64_t step = args->times - 1; step >= 0; step--) {
        at.time = at.own->is_reversed ? args->times - 1 - step : step;
        at.after = at.time + 1;
        at.before = at.own->is_reversed ? at.time + 2 : at.time;
        run_step(&at);
    }
}

void rnn_input_gradients(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const rnn_args *args = raw;
    const rnn_task *task = &args->tasks[task_index];
    const rnn_direction *own = &args->directions[task->direction];
    add_products(&own->input, row_of(&own->d_z, 0, task->first_row), own->d_z.row_stride,
                 row_of(&own->d_x, 0, task->first_row), own->d_x.row_stride, task->rows,
                 task->first_block, task->end_block);
}
