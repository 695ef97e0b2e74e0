/* Reorders whose rows have the same adjacent elements on both sides. */
#ifndef DNNB_REORDER_COPY_H
#define DNNB_REORDER_COPY_H

#include "reorder/spans.h"

enum { RGB = 3, USUAL_STREAMS = 8, MOST_STREAMS = 12, ALIASED_STREAMS = 4 };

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
    const int64_t ahead = args->source_ahead;
    for (int64_t row = task->first_row; row < end_row; row++) {
        const char *from = group.from + from_rows[row];
        char *to = group.to + to_rows[row];
        for (int64_t i = 0; i < group.spans; i++, from += group.from_step, to += group.to_step) {
            if (ahead)
                __builtin_prefetch(from + ahead);
            if (from_type == to_type)
                copy_bytes(to, from, count * type_bytes(to_type));
            else
                convert(from_type, to_type, from, to, count, 0);
        }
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

void reorder_clear(const void *raw, int64_t task_index, int64_t thread) {
    const reorder_args *args = raw;
    const reorder_task *task = &args->tasks[task_index];
    for (int64_t i = task->first_span; i < task->end_span; i++)
        clear_rows(args, args->column_spans[i], task->first_row, task->end_row, thread);
}

#endif
