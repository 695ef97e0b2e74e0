#include <limits.h>

#include "reorder/reorder_api.h"
#include "simd/convert.h"

enum { COLOURS = 3, ROWS_AT_ONCE = 4, SPANS_AHEAD_BYTES = 512 };

/* Between equal types the bits move untouched, as integers of that size. */
INLINE dnnb_type bits_of(dnnb_type type) {
    return type_bytes(type) == 4 ? DNNB_S32 : type_bytes(type) == 2 ? DNNB_S16 : DNNB_U8;
}

/* Converts as many whole vectors of the narrower elements as the common integer cases allow. */
INLINE int64_t convert_packed(dnnb_type from_type, dnnb_type to_type, const char *from, char *to,
                              int64_t count, int32_t shift) {
    int64_t done = 0;
    if (type_bytes(from_type) == 1 && type_bytes(to_type) == 1)
        for (; done + VEC_BYTES <= count; done += VEC_BYTES)
            vi_store(to + done, (vi)((vb)vi_load(from + done) + (uint8_t)shift));
    if (type_bytes(from_type) == 1 && to_type == DNNB_S16)
        for (; done + 2 * LANES <= count; done += 2 * LANES)
            vi_store(to + 2 * done, (vi)(from_type == DNNB_U8 ? vh_load_u8(from + done)
                                                              : vh_load_s8(from + done)));
    return done;
}

INLINE void convert(dnnb_type from_type, dnnb_type to_type, const char *from, char *to,
                    int64_t count, int32_t shift) {
    const int64_t from_bytes = type_bytes(from_type), to_bytes = type_bytes(to_type);
    int64_t done = convert_packed(from_type, to_type, from, to, count, shift);
    for (; done + LANES <= count; done += LANES)
        store_narrowed(
            to_type, to + done * to_bytes,
            vi_add(load_widened(from_type, from + done * from_bytes, LANES), vi_splat(shift)),
            LANES);
    if (done == count)
        return;
    if (from_bytes == 1) {
        /* A few bytes move faster one by one than through a vector. */
        _Pragma("GCC unroll 3") for (; done < count; done++) {
            const int32_t byte = from_type == DNNB_S8 ? (int8_t)from[done] : (uint8_t)from[done];
            const int16_t value = (int16_t)(byte + shift);
            if (to_bytes == 1)
                to[done] = (char)value;
            else
                memcpy(to + 2 * done, &value, sizeof value);
        }
        return;
    }
    /* A last vector that overlaps the one before it is faster than part of one. */
    if (done > 0)
        store_narrowed(to_type, to + (count - LANES) * to_bytes,
                       load_widened(from_type, from + (count - LANES) * from_bytes, LANES), LANES);
    else
        store_narrowed(to_type, to, load_widened(from_type, from, count), count);
}

INLINE void copy_few_halves(const char *from, char *to, int64_t count) {
    if (count & 2)
        memcpy(to, from, 2 * sizeof(int16_t));
    if (count & 1)
        memcpy(to + 2 * (count - 1), from + 2 * (count - 1), sizeof(int16_t));
}

INLINE void copy_as(dnnb_type from_type, dnnb_type to_type, const reorder_args *args,
                    const reorder_task *task, int64_t thread) {
    const char *from = buffer_of(args->from, thread);
    char *to = buffer_of(args->to, thread);
    const int32_t shift = type_bytes(to_type) == 1 ? args->shift : 0;
    const int64_t *from_rows = args->from_rows, *to_rows = args->to_rows;
    const int64_t first_row = task->first_row, end_row = task->end_row;
    for (int64_t i = task->first_span; i < task->end_span; i++) {
        const reorder_span span = args->column_spans[i];
        /* An image's three colours are common, and too few to pay for a loop of their own. */
        if (type_bytes(from_type) == 1 && span.count == COLOURS)
            for (int64_t row = first_row; row < end_row; row++)
                convert(from_type, to_type, from + from_rows[row] + span.source,
                        to + to_rows[row] + span.result, COLOURS, shift);
        /* A masked load that reaches into a guard page takes hundreds of cycles. */
        else if (from_type == DNNB_S32 && to_type == DNNB_S32 && span.count == 1)
            for (int64_t row = first_row; row < end_row; row++)
                memcpy(to + to_rows[row] + span.result, from + from_rows[row] + span.source,
                       sizeof(int32_t));
        else if (from_type == DNNB_S16 && to_type == DNNB_S16 && span.count <= COLOURS)
            for (int64_t row = first_row; row < end_row; row++)
                copy_few_halves(from + from_rows[row] + span.source,
                                to + to_rows[row] + span.result, span.count);
        else
            for (int64_t row = first_row; row < end_row; row++)
                convert(from_type, to_type, from + from_rows[row] + span.source,
                        to + to_rows[row] + span.result, span.count, shift);
    }
}

INLINE void copy_rows(dnnb_type from_type, dnnb_type to_type, const char *source, char *result,
                      const int64_t *from_rows, const int64_t *to_rows, const reorder_span *first,
                      const reorder_span *end, int rows) {
    for (const reorder_span *each = first; each < end; each++) {
        const reorder_span span = *each;
        if (span.count == LANES) {
            UNROLL
            for (int i = 0; i < rows; i++) {
                __builtin_prefetch(source + from_rows[i] + span.source + SPANS_AHEAD_BYTES);
                convert(from_type, to_type, source + from_rows[i] + span.source,
                        result + to_rows[i] + span.result, LANES, 0);
            }
        } else
            for (int i = 0; i < rows; i++)
                convert(from_type, to_type, source + from_rows[i] + span.source,
                        result + to_rows[i] + span.result, span.count, 0);
    }
}

/* Between blocked and channels-last layouts a row has many spans, most of them one vector. Taken
 * a few rows at a time, both sides come in runs of several lines, even where the blocks' planes
 * compete for the same cache sets. */
INLINE void copy_by_rows(dnnb_type from_type, dnnb_type to_type, const reorder_args *args,
                         const reorder_task *task, int64_t thread) {
    const char *source = buffer_of(args->from, thread);
    char *result = buffer_of(args->to, thread);
    const reorder_span *first = args->column_spans + task->first_span;
    const reorder_span *end = args->column_spans + task->end_span;
    const int64_t *from_rows = args->from_rows, *to_rows = args->to_rows;
    int64_t row = task->first_row;
    for (const int64_t end_row = task->end_row; row + ROWS_AT_ONCE <= end_row; row += ROWS_AT_ONCE)
        copy_rows(from_type, to_type, source, result, from_rows + row, to_rows + row, first, end,
                  ROWS_AT_ONCE);
    for (; row < task->end_row; row++)
        copy_rows(from_type, to_type, source, result, from_rows + row, to_rows + row, first, end,
                  1);
}

/* Apart, so that it does not compete with the other loops for registers. */
NOINLINE void copy_vectors(const reorder_args *args, const reorder_task *task, int64_t thread) {
    if (args->to_type == DNNB_BF16)
        copy_by_rows(DNNB_F32, DNNB_BF16, args, task, thread);
    else
        copy_by_rows(DNNB_S32, DNNB_S32, args, task, thread);
}

void reorder_copy(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    const dnnb_type from = args->from_type, to = args->to_type;
    const bool has_vectors =
        task->first_span < task->end_span && args->column_spans[task->first_span].count == LANES;
    if (type_bytes(to) == 1)
        copy_as(DNNB_U8, DNNB_U8, args, task, thread);
    else if (has_vectors &&
             (from == to ? type_bytes(to) == 4 : from == DNNB_F32 && to == DNNB_BF16))
        copy_vectors(args, task, thread);
    else if (from == to && type_bytes(to) == 4)
        copy_as(DNNB_S32, DNNB_S32, args, task, thread);
    else if (from == to)
        copy_as(DNNB_S16, DNNB_S16, args, task, thread);
    else if (from == DNNB_U8)
        copy_as(DNNB_U8, DNNB_S16, args, task, thread);
    else if (from == DNNB_S8)
        copy_as(DNNB_S8, DNNB_S16, args, task, thread);
    else if (from == DNNB_BF16 && to == DNNB_F32)
        copy_as(DNNB_BF16, DNNB_F32, args, task, thread);
    else if (from == DNNB_F32 && to == DNNB_BF16)
        copy_as(DNNB_F32, DNNB_BF16, args, task, thread);
    else
        copy_as(from, to, args, task, thread);
}

void reorder_fill_colours(const void *raw, int64_t task_index, int64_t thread) {
    enum { FILLED_BYTES = sizeof(uint64_t), GIVEN_BYTES = COLOURS * sizeof(int16_t) };
    const reorder_args *args = raw;
    const reorder_task task = args->tasks[task_index];
    const char *from = buffer_of(args->from, thread) + task.first_row * GIVEN_BYTES;
    char *to = buffer_of(args->to, thread) + task.first_row * FILLED_BYTES;
    _Pragma("GCC unroll 4") for (int64_t row = task.first_row; row + 1 < task.end_row; row++) {
        uint64_t pixel;
        memcpy(&pixel, from, FILLED_BYTES);
        pixel &= UINT64_MAX >> (FILLED_BYTES - GIVEN_BYTES) * CHAR_BIT;
        memcpy(to, &pixel, FILLED_BYTES);
        from += GIVEN_BYTES;
        to += FILLED_BYTES;
    }
    /* Nothing may be read past the last. */
    uint64_t last = 0;
    memcpy(&last, from, GIVEN_BYTES);
    memcpy(to, &last, FILLED_BYTES);
}

INLINE void transpose_square(dnnb_type from_type, dnnb_type to_type, const reorder_args *args,
                             const char *from, char *to, reorder_span rows, reorder_span columns) {
    const int64_t *from_columns = args->from_columns + columns.first;
    const int64_t *to_rows = args->to_rows + rows.first;
    from += rows.source;
    to += columns.result;
    vi square[LANES];
    if (rows.count == LANES && columns.count == LANES) {
        if (type_bytes(from_type) == 4) {
            vi_load_transposed(square, from, from_columns);
        } else {
            UNROLL
            for (int c = 0; c < LANES; c++)
                square[c] = vi_add(load_widened(from_type, from + from_columns[c], LANES),
                                   vi_splat(args->shift));
            vi_transpose(square);
        }
        UNROLL
        for (int r = 0; r < LANES; r++)
            store_narrowed(to_type, to + to_rows[r], square[r], LANES);
        return;
    }
    vi partial[LANES] = {{0}};
    for (int c = 0; c < columns.count; c++)
        partial[c] = load_widened(from_type, from + from_columns[c], rows.count);
    vi_transpose(partial);
    for (int r = 0; r < rows.count; r++)
        store_narrowed(to_type, to + to_rows[r], vi_add(partial[r], vi_splat(args->shift)),
                       columns.count);
}

/* Whole squares of words whose lines are evenly spaced on both sides, which spares the tables. */
INLINE void transpose_even_square(const char *from, int64_t from_step, char *to, int64_t to_step) {
    int64_t lines[LANES];
    vi square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        lines[i] = i * from_step;
    vi_load_transposed(square, from, lines);
    UNROLL
    for (int i = 0; i < LANES; i++, to += to_step)
        vi_store(to, square[i]);
}

/* The inner loop follows the side that lies further away, so that its lines come in order. The
 * outer one takes as many squares together as make whole lines of the other side. */
INLINE void transpose_as(dnnb_type from_type, dnnb_type to_type, bool is_even,
                         const reorder_args *args, const reorder_task *task, int64_t thread) {
    enum { TOGETHER = CACHE_LINE / VEC_BYTES };
    const char *from = buffer_of(args->from, thread);
    char *to = buffer_of(args->to, thread);
    const reorder_span *rows = args->row_spans, *columns = args->column_spans;
    const bool by_result = args->follows_result;
    const int64_t from_step = args->from_step, to_step = args->to_step;
    const reorder_span *outer = by_result ? rows + task->first_row : columns + task->first_span;
    const reorder_span *end_outer = by_result ? rows + task->end_row : columns + task->end_span;
    const reorder_span *first = by_result ? columns + task->first_span : rows + task->first_row;
    const reorder_span *end = by_result ? columns + task->end_span : rows + task->end_row;
    for (; outer < end_outer; outer += TOGETHER) {
        const int64_t count = min_i64(TOGETHER, end_outer - outer);
        for (const reorder_span *inner = first; inner < end; inner++)
            for (const reorder_span *each = outer; each < outer + count; each++)
                if (is_even)
                    transpose_even_square(from + each->source + inner->source, from_step,
                                          to + each->result + inner->result, to_step);
                else
                    transpose_square(from_type, to_type, args, from, to, by_result ? *each : *inner,
                                     by_result ? *inner : *each);
    }
}

/* Apart, so that it does not compete with the other loops for registers. */
NOINLINE void transpose_evenly(const reorder_args *args, const reorder_task *task, int64_t thread) {
    transpose_as(DNNB_S32, DNNB_S32, true, args, task, thread);
}

void reorder_transpose(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    const bool converts = args->from_type != args->to_type;
    const dnnb_type from = converts ? args->from_type : bits_of(args->from_type);
    const dnnb_type to = converts ? args->to_type : from;
    if (from == DNNB_S32 && args->from_step)
        transpose_evenly(args, task, thread);
    else if (from == DNNB_S32)
        transpose_as(DNNB_S32, DNNB_S32, false, args, task, thread);
    else if (from == DNNB_U8 && to == DNNB_U8)
        transpose_as(DNNB_U8, DNNB_U8, false, args, task, thread);
    else if (from == DNNB_U8 && to == DNNB_S16)
        transpose_as(DNNB_U8, DNNB_S16, false, args, task, thread);
    else
        transpose_as(from, to, false, args, task, thread);
}

void reorder_clear(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    char *to = buffer_of(args->to, thread);
    for (int64_t row = task->first_row; row < task->end_row; row++)
        for (int64_t i = task->first_span; i < task->end_span; i++) {
            const reorder_span *span = &args->column_spans[i];
            const int64_t bytes = span->count * type_bytes(args->to_type);
            if (bytes < VEC_BYTES && bytes % 4 == 0)
                vi_store_n(to + args->to_rows[row] + span->result, vi_splat(0), bytes / 4);
            else
                memset(to + args->to_rows[row] + span->result, 0, (size_t)bytes);
        }
}
