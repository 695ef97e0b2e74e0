/* Reorders that exchange rows and columns, in squares of vectors. */
#ifndef DNNB_REORDER_TRANSPOSE_H
#define DNNB_REORDER_TRANSPOSE_H

#include <limits.h>

#include "reorder/spans.h"

enum { LINE_VECTORS = CACHE_LINE / VEC_BYTES };
typedef enum { ANY_SQUARES, EVEN_SQUARES, FETCHED_SQUARES } square_kind;

/* Loads `columns` lines of `rows` elements, and stores `stored` elements of each of the rows. */
INLINE void move_square(dnnb_type from_type, dnnb_type to_type, const char *from,
                        const int64_t *from_columns, char *to, const int64_t *to_rows, int64_t rows,
                        int64_t columns, int64_t stored, int32_t shift) {
    vi square[LANES];
    UNROLL
    for (int c = 0; c < LANES; c++)
        square[c] = c < columns ? vi_add(load_widened(from_type, from + from_columns[c], rows),
                                         vi_splat(type_bytes(from_type) == 1 ? shift : 0))
                                : vi_splat(0);
    vi_transpose(square);
    UNROLL
    for (int r = 0; r < LANES; r++)
        if (r < rows)
            store_narrowed(to_type, to + to_rows[r], square[r], stored);
}

INLINE void transpose_square(dnnb_type from_type, dnnb_type to_type, const reorder_args *args,
                             const char *from, char *to, reorder_span rows, reorder_span columns) {
    const int64_t *from_columns = args->from_columns + columns.first;
    const int64_t *to_rows = args->to_rows + rows.first;
    const int64_t stored = is_filled(args, columns) ? LANES : columns.count;
    from += rows.source;
    to += columns.result;
    for (int c = 0; args->source_ahead && c < columns.count; c++)
        __builtin_prefetch(from + from_columns[c] + args->source_ahead);
    if (rows.count == LANES && columns.count == LANES) {
        move_square(from_type, to_type, from, from_columns, to, to_rows, LANES, LANES, LANES,
                    args->shift);
    } else if (rows.count == LANES && (stored == LANES || type_bytes(to_type) == 4)) {
        move_square(from_type, to_type, from, from_columns, to, to_rows, LANES, columns.count,
                    type_bytes(to_type) == 4 ? stored : LANES, args->shift);
    } else if (rows.count < LANES && columns.count == LANES &&
               (HAS_MASKS || type_bytes(from_type) == 4)) {
        move_square(from_type, to_type, from, from_columns, to, to_rows, rows.count, LANES, LANES,
                    args->shift);
    } else {
        vi partial[LANES] = {{0}};
        for (int c = 0; c < columns.count; c++)
            partial[c] = load_widened(from_type, from + from_columns[c], rows.count);
        vi_transpose(partial);
        for (int r = 0; r < rows.count; r++)
            store_narrowed(to_type, to + to_rows[r], vi_add(partial[r], vi_splat(args->shift)),
                           stored);
    }
}

/* Whole squares of words whose lines are evenly spaced on both sides, which spares the tables. */
INLINE void transpose_even_square(const char *from, int64_t from_step, char *to, int64_t to_step,
                                  bool fetches, int64_t ahead) {
    vi square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++, from += from_step) {
        square[i] = vi_load(from);
        if (fetches)
            __builtin_prefetch(from + ahead);
    }
    vi_transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++, to += to_step)
        vi_store(to, square[i]);
}

/* The inner loop follows the side that lies further away, so that its lines come in order. The
 * outer one takes as many squares together as make whole lines of the other side. `along` squares
 * of the inner one come first, which ends the far side's lines before they evict each other. */
INLINE void transpose_as(dnnb_type from_type, dnnb_type to_type, square_kind kind, int along,
                         const reorder_args *args, const reorder_task *task, int64_t thread) {
    const char *from = buffer_of(args->from, thread);
    char *to = buffer_of(args->to, thread);
    const reorder_span *rows = args->row_spans, *columns = args->column_spans;
    const bool by_result = args->follows_result;
    const int64_t from_step = args->from_step, to_step = args->to_step;
    const reorder_span *outer = by_result ? rows + task->first_row : columns + task->first_span;
    const reorder_span *end_outer = by_result ? rows + task->end_row : columns + task->end_span;
    const reorder_span *first = by_result ? columns + task->first_span : rows + task->first_row;
    const reorder_span *end = by_result ? columns + task->end_span : rows + task->end_row;
    for (; outer < end_outer; outer += LINE_VECTORS) {
        const int64_t count = min_i64(LINE_VECTORS, end_outer - outer);
        for (const reorder_span *next = first; next < end; next += along)
            for (const reorder_span *each = outer; each < outer + count; each++)
                for (const reorder_span *inner = next; inner < next + along && inner < end; inner++)
                    if (kind == ANY_SQUARES)
                        transpose_square(from_type, to_type, args, from, to,
                                         by_result ? *each : *inner, by_result ? *inner : *each);
                    else
                        transpose_even_square(from + each->source + inner->source, from_step,
                                              to + each->result + inner->result, to_step,
                                              kind == FETCHED_SQUARES, args->source_ahead);
    }
}

/* Apart, so that it does not compete with the other loops for registers. */
NOINLINE void transpose_evenly(const reorder_args *args, const reorder_task *task, int64_t thread) {
    const int64_t far_step = args->follows_result ? args->to_step : args->from_step;
    if (args->source_ahead)
        transpose_as(DNNB_S32, DNNB_S32, FETCHED_SQUARES, 1, args, task, thread);
    else if (far_step % (WAY_BYTES / 2) == 0)
        transpose_as(DNNB_S32, DNNB_S32, EVEN_SQUARES, LINE_VECTORS, args, task, thread);
    else
        transpose_as(DNNB_S32, DNNB_S32, EVEN_SQUARES, 1, args, task, thread);
}

NOINLINE void transpose_squares(const reorder_args *args, const reorder_task *task,
                                int64_t thread) {
    const bool converts = args->from_type != args->to_type;
    const dnnb_type from = converts ? args->from_type : bits_of(args->from_type);
    const dnnb_type to = converts ? args->to_type : from;
    if (from == DNNB_S32 && args->from_step)
        transpose_evenly(args, task, thread);
    else if (from == DNNB_S32)
        transpose_as(DNNB_S32, DNNB_S32, ANY_SQUARES, 1, args, task, thread);
    else if (from == DNNB_U8 && to == DNNB_U8)
        transpose_as(DNNB_U8, DNNB_U8, ANY_SQUARES, 1, args, task, thread);
    else if (from == DNNB_U8 && to == DNNB_S16)
        transpose_as(DNNB_U8, DNNB_S16, ANY_SQUARES, 1, args, task, thread);
    else if (from == DNNB_S16 && to == DNNB_S16)
        transpose_as(DNNB_S16, DNNB_S16, ANY_SQUARES, 1, args, task, thread);
    else if (from == DNNB_BF16 && to == DNNB_F32)
        transpose_as(DNNB_BF16, DNNB_F32, ANY_SQUARES, 1, args, task, thread);
    else if (from == DNNB_F32 && to == DNNB_BF16)
        transpose_as(DNNB_F32, DNNB_BF16, ANY_SQUARES, 1, args, task, thread);
    else
        transpose_as(from, to, ANY_SQUARES, 1, args, task, thread);
}

INLINE int64_t sharers_of(dnnb_type type) { return type_bytes(DNNB_S32) / type_bytes(type); }

/* Narrow elements of neighbouring columns share a word, so one transposition moves the squares of
 * several spans, and stores whole vectors. */
INLINE void move_shared_square(dnnb_type type, const reorder_args *args, const char *from, char *to,
                               reorder_span rows, reorder_span columns) {
    const int bits = CHAR_BIT * (int)type_bytes(type), sharers = (int)sharers_of(type);
    const int64_t *from_columns = args->from_columns + columns.first;
    const int64_t *to_rows = args->to_rows + rows.first;
    from += rows.source;
    to += columns.result;
    const bool begins_line = rows.source % CACHE_LINE < LANES * type_bytes(type);
    for (int c = 0; args->source_ahead && begins_line && c < sharers * LANES; c++)
        __builtin_prefetch(from + from_columns[c] + args->source_ahead);
    vi square[LANES];
    UNROLL
    for (int c = 0; c < LANES; c++) {
        vu word = {0};
        UNROLL
        for (int i = 0; i < sharers; i++) {
            const char *line = from + from_columns[c * sharers + i];
            word |= (vu)(type == DNNB_U8 ? vi_load_u8(line) : vi_load_u16(line)) << i * bits;
        }
        square[c] = (vi)word;
    }
    vi_transpose(square);
    UNROLL
    for (int r = 0; r < LANES; r++)
        vi_store(to + to_rows[r],
                 type == DNNB_U8 ? (vi)((vb)square[r] + (uint8_t)args->shift) : square[r]);
}

/* How many of these spans, from the first on, make whole vectors of the result. */
static int64_t spans_in_vectors(const reorder_span *spans, int64_t count, int64_t sharers) {
    for (int64_t i = 0; i < count; i++) {
        const reorder_span *leader = spans + (i & -sharers);
        const int64_t place = i & (sharers - 1);
        if (spans[i].count != LANES || spans[i].first != leader->first + place * LANES ||
            spans[i].result != leader->result + place * (VEC_BYTES / sharers))
            return i & -sharers;
    }
    return count & -sharers;
}

INLINE void transpose_narrow(dnnb_type type, const reorder_args *args, const reorder_task *task,
                             int64_t thread) {
    const char *from = buffer_of(args->from, thread);
    char *to = buffer_of(args->to, thread);
    const reorder_span *rows = args->row_spans + task->first_row;
    const reorder_span *columns = args->column_spans + task->first_span;
    const int64_t sharers = sharers_of(type);
    const int64_t across = spans_in_vectors(columns, task->end_span - task->first_span, sharers);
    const int64_t down = across ? spans_in_vectors(rows, task->end_row - task->first_row, 1) : 0;
    const bool by_result = args->follows_result;
    const int64_t groups = across / sharers;
    for (int64_t outer = 0; outer < (by_result ? down : groups); outer++)
        for (int64_t inner = 0; inner < (by_result ? groups : down); inner++)
            move_shared_square(type, args, from, to, rows[by_result ? outer : inner],
                               columns[(by_result ? inner : outer) * sharers]);
    reorder_task below = *task, beside = *task;
    below.first_row += down;
    below.end_span = beside.first_span = task->first_span + across;
    if (across && below.first_row < below.end_row)
        transpose_squares(args, &below, thread);
    if (beside.first_span < beside.end_span)
        transpose_squares(args, &beside, thread);
}

void reorder_transpose(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    const int64_t bytes = args->from_type == args->to_type ? type_bytes(args->to_type) : 0;
    if (bytes == 1)
        transpose_narrow(DNNB_U8, args, task, thread);
    else if (bytes == 2)
        transpose_narrow(DNNB_S16, args, task, thread);
    else
        transpose_squares(args, task, thread);
    const reorder_span *first = args->row_spans + task->first_row,
                       *last = args->row_spans + task->end_row - 1;
    if (task->end_span == args->end_span)
        clear_rows(args, args->padding, first->first, last->first + last->count, thread);
}

#endif
