/* DNNB_STATE is the type in which the products read x and h. */
#include "rnn/product.h"
#include "simd/convert.h"
#include "ukernel/eltwise.h"

/* A block of one step, for some rows. `slot` is the bytes from one gate of `z` to the next. */
typedef struct {
    const rnn_args *args;
    const rnn_direction *own;
    int64_t time, before, after, first_row, rows, block, slot;
} part;

INLINE int64_t state_bytes(int64_t channels) { return channels * type_bytes(DNNB_STATE); }

INLINE vf load_state(const rnn_args *args, const char *from) {
    const vf stored = vf_load_as(DNNB_STATE, from, LANES);
    return ACCUMULATES_FLOATS ? stored : (stored - args->state_shift) / args->state_scale;
}

INLINE void store_state(const rnn_args *args, char *to, vf value) {
    if (!ACCUMULATES_FLOATS)
        value = vf_clamp(vf_fma(value, vf_splat(args->state_scale), vf_splat(args->state_shift)),
                         vf_splat(args->lowest_state), vf_splat(args->highest_state));
    vf_store_as(DNNB_STATE, to, value, LANES);
}

void rnn_inputs(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const rnn_args *args = raw;
    const rnn_task *task = &args->tasks[task_index];
    const rnn_direction *own = &args->directions[task->direction];
    for (int64_t block = task->first_block; block < task->end_block; block++)
        for (int64_t gate = 0; gate < own->input.gates; gate++) {
            const int64_t column = (gate * args->blocks + block) * BLOCK;
            const product p = {
                .a = row_of(&own->x, 0, task->first_row),
                .a_stride = own->x.row_stride,
                .panel = panel_of(&own->input, block, gate),
                .steps = own->input.steps,
                .scales = ACCUMULATES_FLOATS ? NULL : own->input.scales + column,
                .initial = (const char *)(own->bias + column),
                .result = row_of(&own->z, 0, task->first_row) + column * WORD_BYTES,
                .result_stride = own->z.row_stride,
            };
            multiply(&p, task->rows);
        }
}

/* Adds the product of these rows with a gate of the matrix to a slot of `z`, or puts it there with
 * the slot's bias. */
INLINE void add_product(const part *at, const rnn_matrix *matrix, int64_t gate, const rnn_rows *a,
                        int64_t a_slot, int64_t slot, bool is_first) {
    const rnn_direction *own = at->own;
    const int64_t column = (slot * at->args->blocks + at->block) * BLOCK;
    char *result = row_of(&own->z, at->time, at->first_row) + column * WORD_BYTES;
    const product p = {
        .a = row_of(a, a_slot, at->first_row),
        .a_stride = a->row_stride,
        .panel = panel_of(matrix, at->block, gate),
        .steps = matrix->steps,
        .scales = ACCUMULATES_FLOATS ? NULL : matrix->scales + column,
        .initial = is_first ? (const char *)(own->bias + column) : result,
        .initial_stride = is_first ? 0 : own->z.row_stride,
        .result = result,
        .result_stride = own->z.row_stride,
    };
    multiply(&p, at->rows);
}

/* One vector of one row. */
typedef struct {
    char *z, *h, *c, *middle;
    const char *old_h, *old_c;
    const float *peephole;
    int64_t slot;
    float kept;
} lane_set;

INLINE vf gate_input(const lane_set *s, int gate) { return vf_load(s->z + gate * s->slot); }

INLINE void keep_gate(const lane_set *s, int gate, vf value) {
    vf_store(s->z + gate * s->slot, value);
}

INLINE vf peep(const lane_set *s, int gate, vf cell, vf sum) {
    return s->peephole ? vf_fma(vf_load((const char *)s->peephole + gate * s->slot), cell, sum)
                       : sum;
}

INLINE void lstm_gates(const rnn_args *args, const lane_set *s) {
    const vf old = vf_load(s->old_c);
    const vf i = vf_logistic(peep(s, 0, old, gate_input(s, 0)));
    const vf f = vf_logistic(peep(s, 1, old, gate_input(s, 1)));
    const vf candidate = vf_tanh(gate_input(s, 2)), c = vf_fma(f, old, i * candidate);
    const vf o = vf_logistic(peep(s, 2, c, gate_input(s, 3)));
    vf_store(s->c, c);
    store_state(args, args->phases > 1 ? s->middle : s->h, o * vf_tanh(c));
    if (args->is_training) {
        keep_gate(s, 0, i);
        keep_gate(s, 1, f);
        keep_gate(s, 2, candidate);
        keep_gate(s, 3, o);
    }
}

INLINE void gru_gates(const rnn_args *args, const lane_set *s, bool resets_after, int64_t phase) {
    const vf old = load_state(args, s->old_h);
    vf u = gate_input(s, 0), sum = gate_input(s, 2);
    if (phase == 0) {
        const vf r = vf_logistic(gate_input(s, 1));
        keep_gate(s, 0, u = vf_logistic(u));
        keep_gate(s, 1, r);
        if (!resets_after) {
            store_state(args, s->middle, r * old);
            return;
        }
        sum = vf_fma(r, gate_input(s, 3), sum);
    }
    const vf o = vf_tanh(sum);
    keep_gate(s, 2, o);
    store_state(args, s->h, vf_fma(u * s->kept, old - o, o));
}

INLINE void plain_gate(const rnn_args *args, const lane_set *s) {
    const vf z = gate_input(s, 0);
    const vf result = args->cell == RNN_RELU   ? vf_select(z > 0, z, z * args->slope)
                      : args->cell == RNN_TANH ? vf_tanh(z)
                                               : vf_logistic(z);
    store_state(args, s->h, result);
}

INLINE void apply_gates(rnn_cell cell, int64_t phase, const part *at) {
    const rnn_args args = *at->args;
    const rnn_direction *own = at->own;
    const int64_t channel = at->block * BLOCK;
    for (int64_t row = at->first_row; row < at->first_row + at->rows; row++) {
        const int64_t floats = channel * WORD_BYTES, states = state_bytes(channel);
        lane_set s = {
            .z = row_of(&own->z, at->time, row) + floats,
            .h = row_of(&own->h, at->after, row) + states,
            .old_h = row_of(&own->h, at->before, row) + states,
            .c = row_of(&own->c, at->after, row) + floats,
            .old_c = row_of(&own->c, at->before, row) + floats,
            .middle = row_of(&own->middle, at->time, row) + states,
            .peephole = own->peephole ? own->peephole + channel : NULL,
            .slot = at->slot,
            .kept = own->attention ? 1 - own->attention[at->time * args.minibatch + row] : 1,
        };
        for (int v = 0; v < RNN_BLOCK_VECTORS; v++) {
            if (cell == RNN_LSTM)
                lstm_gates(&args, &s);
            else if (cell == RNN_GRU || cell == RNN_LBR_GRU)
                gru_gates(&args, &s, cell == RNN_LBR_GRU, phase);
            else
                plain_gate(&args, &s);
            s.z += VEC_BYTES, s.c += VEC_BYTES, s.old_c += VEC_BYTES;
            s.h += state_bytes(LANES), s.old_h += state_bytes(LANES),
                s.middle += state_bytes(LANES);
            s.peephole = s.peephole ? s.peephole + LANES : NULL;
        }
    }
}

/* Through a block of floats, since a state may have another type. */
static void project(const part *at) {
    enum { ROWS_AT_ONCE = 4 * MAX_ROWS };
    static const float zeros[BLOCK];
    _Alignas(CACHE_LINE) float sums[ROWS_AT_ONCE][BLOCK];
    const rnn_direction *own = at->own;
    for (int64_t done = 0; done < at->rows; done += ROWS_AT_ONCE) {
        const int64_t first = at->first_row + done, rows = min_i64(ROWS_AT_ONCE, at->rows - done);
        const product p = {
            .a = row_of(&own->middle, at->time, first),
            .a_stride = own->middle.row_stride,
            .panel = panel_of(&own->second, at->block, 0),
            .steps = own->second.steps,
            .scales = zeros,
            .initial = (const char *)zeros,
            .result = (char *)sums,
            .result_stride = BLOCK_BYTES,
        };
        multiply(&p, rows);
        for (int64_t row = 0; row < rows; row++)
            for (int lane = 0; lane < BLOCK; lane += LANES)
                store_state(at->args,
                            row_of(&own->h, at->after, first + row) +
                                state_bytes(at->block * BLOCK + lane),
                            vf_load(sums[row] + lane));
    }
}

static void run_block(const part *at, int64_t phase) {
    const rnn_direction *own = at->own;
    const rnn_cell cell = at->args->cell;
    if (phase == 1 && cell == RNN_LSTM) {
        project(at);
        return;
    }
    if (phase == 1)
        add_product(at, &own->second, 0, &own->middle, at->time, 2, false);
    for (int64_t gate = 0; phase == 0 && gate < own->recurrent.gates; gate++) {
        const bool is_apart = cell == RNN_LBR_GRU && gate == 2;
        add_product(at, &own->recurrent, gate, &own->h, at->before, gate + is_apart, is_apart);
    }
    if (cell == RNN_LSTM)
        apply_gates(RNN_LSTM, 0, at);
    else if (cell == RNN_LBR_GRU)
        apply_gates(RNN_LBR_GRU, 0, at);
    else if (cell == RNN_GRU)
        apply_gates(RNN_GRU, phase, at);
    else
        apply_gates(RNN_RELU, 0, at);
}

void rnn_forward(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const rnn_args *args = raw;
    const rnn_task *task = &args->tasks[task_index];
    part at = {
        .args = args,
        .own = &args->directions[task->direction],
        .first_row = task->first_row,
        .rows = task->rows,
        .slot = args->blocks * BLOCK_BYTES,
    };
    for (int64_t n = args->first_phase; n < args->end_phase; n++) {
        const int64_t step = n / args->phases, phase = n % args->phases;
        at.time = at.own->is_reversed ? args->times - 1 - step : step;
        at.after = at.time + 1;
        at.before = at.own->is_reversed ? at.time + 2 : at.time;
        /* A projection has other blocks than the gates, and a task takes its share of them. */
        const int64_t blocks = phase ? args->state_blocks : args->blocks;
        const int64_t first = task->first_block * blocks / args->blocks;
        const int64_t end = task->end_block * blocks / args->blocks;
        /* To and fro, so that a step begins with the weights that are still in cache. */
        for (int64_t i = first; i < end; i++) {
            at.block = step % 2 ? first + end - 1 - i : i;
            run_block(&at, phase);
        }
    }
}
