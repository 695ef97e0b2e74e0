#include "reorder/reorder_api.h"
#include "simd/convert.h"

enum { RGB = 3, USUAL_STREAMS = 8, MOST_STREAMS = 12 };
/* Lines a multiple of one way apart compete for a set of L1. */
enum { LINE_VECTORS = CACHE_LINE / VEC_BYTES, WAY_BYTES = 4096, ALIASED_STREAMS = 4 };

enum { FETCHED_AHEAD = 2 * CACHE_LINE };
typedef enum { ANY_SQUARES, EVEN_SQUARES, FETCHED_SQUARES } square_kind;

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

static void clear_rows(const reorder_args *args, reorder_span span, int64_t first, int64_t end,
                       int64_t thread) {
    static const char zeros[VEC_BYTES / 2];
    char *to = buffer_of(args->to, thread) + span.result;
    const int64_t *rows = args->to_rows, bytes = span.count * type_bytes(args->to_type);
    for (int64_t row = first; bytes && row < end; row++)
        if (bytes < VEC_BYTES && bytes % 4 == 0)
            vi_store_n(to + rows[row], vi_splat(0), bytes / 4);
        else if (bytes < VEC_BYTES / 2)
            store_tail(to + rows[row], zeros, sizeof zeros, bytes);
        else
            memset(to + rows[row], 0, (size_t)bytes);
}

INLINE bool is_filled(const reorder_args *args, reorder_span span) {
    return span.first + span.count == args->filled_end;
}

INLINE void copy_filled(dnnb_type from_type, dnnb_type to_type, const reorder_args *args,
                        const reorder_task *task, int64_t thread) {
    const reorder_span span = args->column_spans[task->end_span - 1];
    const char *from = buffer_of(args->from, thread) + span.source;
    char *to = buffer_of(args->to, thread) + span.result;
    const int64_t *from_rows = args->from_rows, *to_rows = args->to_rows, end = task->end_row;
    for (int64_t row = task->first_row; row < end; row++)
        store_narrowed(to_type, to + to_rows[row],
                       load_widened(from_type, from + from_rows[row], span.count), LANES);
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
        /* An image's three channels are common, and too few to pay for a loop of their own. */
        if (type_bytes(from_type) == 1 && span.count == RGB)
            for (int64_t row = first_row; row < end_row; row++)
                convert(from_type, to_type, from + from_rows[row] + span.source,
                        to + to_rows[row] + span.result, RGB, shift);
        else if (type_bytes(from_type) == 1 && span.count == 1)
            for (int64_t row = first_row; row < end_row; row++)
                convert(from_type, to_type, from + from_rows[row] + span.source,
                        to + to_rows[row] + span.result, 1, shift);
        /* A masked load that reaches into a guard page takes hundreds of cycles. */
        else if (from_type == DNNB_S32 && to_type == DNNB_S32 && span.count == 1)
            for (int64_t row = first_row; row < end_row; row++)
                memcpy(to + to_rows[row] + span.result, from + from_rows[row] + span.source,
                       sizeof(int32_t));
        else if (from_type == DNNB_S16 && to_type == DNNB_S16 && span.count <= RGB)
            for (int64_t row = first_row; row < end_row; row++)
                copy_few_halves(from + from_rows[row] + span.source,
                                to + to_rows[row] + span.result, span.count);
        else
            for (int64_t row = first_row; row < end_row; row++)
                convert(from_type, to_type, from + from_rows[row] + span.source,
                        to + to_rows[row] + span.result, span.count, shift);
    }
}

INLINE void copy_bytes(char *to, const char *from, int64_t bytes) {
    if (bytes < VEC_BYTES)
        memcpy(to, from, (size_t)bytes);
    UNROLL
    for (int64_t at = 0; at + VEC_BYTES <= bytes; at += VEC_BYTES)
        vi_store(to + at, vi_load(from + at));
}

/* Spans of equal length that are evenly spaced on both sides. */
typedef struct {
    const char *from;
    char *to;
    int64_t from_step, to_step, spans;
} span_group;

INLINE void copy_group(dnnb_type from_type, dnnb_type to_type, int64_t count, span_group group,
                       const reorder_args *args, const reorder_task *task) {
    const int64_t *from_rows = args->from_rows, *to_rows = args->to_rows, end_row = task->end_row;
    for (int64_t row = task->first_row; row < end_row; row++) {
        const char *from = group.from + from_rows[row];
        char *to = group.to + to_rows[row];
        for (int64_t i = 0; i < group.spans; i++, from += group.from_step, to += group.to_step)
            if (from_type == to_type)
                copy_bytes(to, from, count * type_bytes(to_type));
            else
                convert(from_type, to_type, from, to, count, 0);
    }
}

/* Between blocked and channels-last layouts a row has a span for each block. As many go down the
 * rows together as the prefetcher can follow, and end their lines before the planes evict each
 * other. Returns how many it took of the first spans: none unless they are such blocks. */
NOINLINE int64_t copy_blocks(const reorder_args *args, const reorder_task *task, int64_t thread) {
    const reorder_span *spans = args->column_spans + task->first_span;
    const int64_t count = spans->count, left = task->end_span - task->first_span;
    span_group group = {
        buffer_of(args->from, thread) + spans->source, buffer_of(args->to, thread) + spans->result,
        spans[left > 1].source - spans->source, spans[left > 1].result - spans->result, 1};
    const bool is_aliased = group.from_step % WAY_BYTES == 0 || group.to_step % WAY_BYTES == 0;
    const int64_t most = left <= (is_aliased ? ALIASED_STREAMS : MOST_STREAMS) ? left
                         : is_aliased                                          ? ALIASED_STREAMS
                                                                               : USUAL_STREAMS;
    while (group.spans < most && spans[group.spans].count == count &&
           spans[group.spans].source == spans->source + group.spans * group.from_step &&
           spans[group.spans].result == spans->result + group.spans * group.to_step)
        group.spans++;
    const bool moves_bits = args->from_type == args->to_type && !args->shift;
    const int64_t bytes = moves_bits ? count * type_bytes(args->to_type) : 0;
    if (bytes == CACHE_LINE)
        copy_group(DNNB_U8, DNNB_U8, CACHE_LINE, group, args, task);
    else if (bytes == CACHE_LINE / 2)
        copy_group(DNNB_U8, DNNB_U8, CACHE_LINE / 2, group, args, task);
    else if (bytes == CACHE_LINE / 4)
        copy_group(DNNB_U8, DNNB_U8, CACHE_LINE / 4, group, args, task);
    else if (bytes == CACHE_LINE / 8)
        copy_group(DNNB_U8, DNNB_U8, CACHE_LINE / 8, group, args, task);
    else if (args->from_type == DNNB_F32 && args->to_type == DNNB_BF16 && count == LANES)
        copy_group(DNNB_F32, DNNB_BF16, LANES, group, args, task);
    else
        return 0;
    return group.spans;
}

void reorder_copy(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    reorder_task rest = args->tasks[task_index];
    const dnnb_type from = args->from_type, to = args->to_type;
    if (rest.end_span == args->end_span) {
        clear_rows(args, args->padding, rest.first_row, rest.end_row, thread);
        if (args->filled_end && from == to && type_bytes(to) == 4)
            copy_filled(DNNB_S32, DNNB_S32, args, &rest, thread);
        else if (args->filled_end && from == DNNB_F32 && to == DNNB_BF16)
            copy_filled(DNNB_F32, DNNB_BF16, args, &rest, thread);
        else if (args->filled_end)
            copy_filled(from == to ? bits_of(from) : from, from == to ? bits_of(to) : to, args,
                        &rest, thread);
        rest.end_span -= args->filled_end > 0;
    }
    for (int64_t taken = 1; taken && rest.first_span < rest.end_span; rest.first_span += taken)
        taken = copy_blocks(args, &rest, thread);
    const reorder_task *task = &rest;
    if (type_bytes(to) == 1)
        copy_as(DNNB_U8, DNNB_U8, args, task, thread);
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
    for (int c = 0; args->fetches_source && c < columns.count; c++)
        __builtin_prefetch(from + from_columns[c] + FETCHED_AHEAD);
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
                                  bool fetches) {
    vi square[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++, from += from_step) {
        square[i] = vi_load(from);
        if (fetches)
            __builtin_prefetch(from + FETCHED_AHEAD);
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
                                              kind == FETCHED_SQUARES);
    }
}

/* Apart, so that it does not compete with the other loops for registers. */
NOINLINE void transpose_evenly(const reorder_args *args, const reorder_task *task, int64_t thread) {
    const int64_t far_step = args->follows_result ? args->to_step : args->from_step;
    if (args->fetches_source)
        transpose_as(DNNB_S32, DNNB_S32, FETCHED_SQUARES, 1, args, task, thread);
    else if (far_step % (WAY_BYTES / 2) == 0)
        transpose_as(DNNB_S32, DNNB_S32, EVEN_SQUARES, LINE_VECTORS, args, task, thread);
    else
        transpose_as(DNNB_S32, DNNB_S32, EVEN_SQUARES, 1, args, task, thread);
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
    const reorder_span *first = args->row_spans + task->first_row,
                       *last = args->row_spans + task->end_row - 1;
    if (task->end_span == args->end_span)
        clear_rows(args, args->padding, first->first, last->first + last->count, thread);
}

void reorder_clear(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    for (int64_t i = task->first_span; i < task->end_span; i++)
        clear_rows(args, args->column_spans[i], task->first_row, task->end_row, thread);
}
