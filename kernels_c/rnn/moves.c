/* Between a problem's tensors and the rows that the cells work on. */
#include "rnn/rnn_api.h"
#include "simd/convert.h"

INLINE void move_row(dnnb_type first_type, dnnb_type to_type, const rnn_move *move, int64_t row) {
    const char *first = move->first + move->first_rows[row];
    const char *second = move->second ? move->second + move->second_rows[row] : NULL;
    char *to = move->to + move->to_rows[row];
    const vf lowest = vf_splat(move->lowest), highest = vf_splat(move->highest);
    const vf scale = vf_splat(move->scale), shift = vf_splat(move->shift);
    for (int64_t at = 0, columns = move->columns; at < columns; at += LANES) {
        const int64_t lanes = min_i64(LANES, columns - at);
        vf value = vf_load_as(first_type, first + at * type_bytes(first_type), lanes);
        if (second)
            value +=
                vf_load_as(move->second_type, second + at * type_bytes(move->second_type), lanes);
        value = vf_clamp(vf_fma(value, scale, shift), lowest, highest);
        vf_store_as(to_type, to + at * type_bytes(to_type), value, lanes);
    }
}

void rnn_moves(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const rnn_move_args *args = raw;
    const rnn_move_task *task = &args->tasks[task_index];
    const rnn_move move = args->moves[task->move];
    for (int64_t row = task->first_row; row < task->end_row; row++)
        if (!move.first)
            memset(move.to + move.to_rows[row], 0,
                   (size_t)(move.columns * type_bytes(move.to_type)));
        else if (move.first_type == DNNB_F32 && move.to_type == DNNB_F32)
            move_row(DNNB_F32, DNNB_F32, &move, row);
        else
            move_row(move.first_type, move.to_type, &move, row);
}

void rnn_sums(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const rnn_sum sum = ((const rnn_sum_args *)raw)->sums[task];
    if (!sum.adds)
        memset(sum.to, 0, (size_t)sum.columns * sizeof(float));
    /* Some rows at a time, which keeps long sums accurate, and their lines in cache. */
    enum { ROWS_AT_ONCE = 16 };
    for (int64_t first = 0; first < sum.rows; first += ROWS_AT_ONCE)
        for (int64_t at = 0; at < sum.columns; at += LANES) {
            const int64_t lanes = min_i64(LANES, sum.columns - at),
                          bytes = at * (int64_t)sizeof(float);
            vf total = {0};
            for (int64_t row = first; row < min_i64(first + ROWS_AT_ONCE, sum.rows); row++) {
                const vf term = vf_load(sum.terms + row * sum.term_stride + bytes);
                total += sum.factors ? term * vf_load(sum.factors + row * sum.factor_stride + bytes)
                                     : term;
            }
            vf_store_as(DNNB_F32, sum.to + at, total + vf_load_as(DNNB_F32, sum.to + at, lanes),
                        lanes);
        }
}
