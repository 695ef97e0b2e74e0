/* Recurrent layers, a layer and a direction at a time.
 *
 * Channels come in blocks of RNN_BLOCK_VECTORS vectors. A matrix is packed as a panel for each
 * block and gate, and a row of `z` has a slot for each gate, of all the blocks. One product fills
 * `z` from the inputs of all the steps. Each step then adds its recurrent product to a block of
 * `z`, and applies the gates to that while it is in the first-level cache.
 *
 * States lie in the type that the products read. Those of time t are in slot t + 1, so the first
 * one is in slot 0, or for a reversed direction after the last. Strides are bytes. */
#ifndef DNNB_RNN_API_H
#define DNNB_RNN_API_H

#include "dnnbench.h"

enum { RNN_BLOCK_VECTORS = 4 };

typedef enum { RNN_RELU, RNN_TANH, RNN_LOGISTIC, RNN_LSTM, RNN_GRU, RNN_LBR_GRU } rnn_cell;

/* A product takes `steps` words from each row. Integer sums are multiplied by `scales`, which has a
 * value for each column of `z`. */
typedef struct {
    const char *panels;
    const float *scales;
    int64_t steps, gates;
} rnn_matrix;

/* The rows of a time follow one another. A `slot_stride` of 0 keeps only the latest time. */
typedef struct {
    char *data;
    int64_t row_stride, slot_stride;
} rnn_rows;

/* `middle` has what a step's second product reads: a GRU's r * h, or an LSTM's result before its
 * projection. The forward pass leaves the gates in `z`, and the backward pass puts their gradients
 * in `d_z`. `d_h` starts with the gradients from above. Its matrices are the transposes:
 * `recurrent` over the gates that read h, `second` of the second product, and `input`. */
typedef struct {
    rnn_rows x, z, h, c, middle, d_x, d_z, d_h, d_c;
    rnn_matrix input, recurrent, second;
    const float *bias, *peephole, *attention;
    float *d_attention, *d_middle;
    int32_t is_reversed;
} rnn_direction;

typedef struct {
    int64_t direction, first_row, rows, first_block, end_block;
} rnn_task;

/* A task takes the phases from `first_phase` to `end_phase`. A step has `phases` of them, which is
 * 2 if it has a second product. `blocks` are of the gates, and `state_blocks` of
 * h. A state in integers is value * state_scale + state_shift, rounded and clamped. */
typedef struct {
    const rnn_direction *directions;
    const rnn_task *tasks;
    int64_t times, minibatch, blocks, state_blocks;
    int64_t phases, first_phase, end_phase;
    rnn_cell cell;
    int32_t is_training;
    float slope, state_scale, state_shift, lowest_state, highest_state;
} rnn_args;

/* Its rows count through all the times. */
void rnn_inputs(const void *args, int64_t task, int64_t thread);
void rnn_forward(const void *args, int64_t task, int64_t thread);

/* A task takes its rows back through all the times. */
void rnn_backward(const void *args, int64_t task, int64_t thread);
/* Adds to `d_x`. Its rows count through all the times. */
void rnn_input_gradients(const void *args, int64_t task, int64_t thread);

/* to = (first + second) * scale + shift, clamped, for rows of `columns` adjacent values. `second`
 * may be NULL, and without `first` the result is zero. */
typedef struct {
    const char *first, *second;
    char *to;
    const int64_t *first_rows, *second_rows, *to_rows;
    int64_t columns;
    dnnb_type first_type, second_type, to_type;
    float scale, shift, lowest, highest;
} rnn_move;

typedef struct {
    int64_t move, first_row, end_row;
} rnn_move_task;

typedef struct {
    const rnn_move *moves;
    const rnn_move_task *tasks;
} rnn_move_args;

void rnn_moves(const void *args, int64_t task, int64_t thread);

/* The sums over `rows` rows of `terms`, each times a row of `factors` if there are any. They are
 * stored in `to`, or added to it. */
typedef struct {
    const char *terms, *factors;
    float *to;
    int64_t term_stride, factor_stride, rows, columns;
    int32_t adds;
} rnn_sum;

typedef struct {
    const rnn_sum *sums;
} rnn_sum_args;

void rnn_sums(const void *args, int64_t task, int64_t thread);

#endif
