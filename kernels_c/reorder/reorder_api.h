/* Moves a tensor between layouts and types.
 *
 * In every layout an element's offset is a sum over its dimensions. So a tensor is a matrix whose
 * element is at a row offset plus a column offset, all in bytes. */
#ifndef DNNB_REORDER_API_H
#define DNNB_REORDER_API_H

#include "dnnbench.h"

/* `count` adjacent elements. For reorder_transpose, `first` is the number of the first one. */
typedef struct {
    int64_t source, result, count, first;
} reorder_span;

typedef struct {
    int64_t first_row, end_row, first_span, end_span;
} reorder_task;

/* Integers have `shift` added on the way. If all squares of a transpose are whole, and their lines
 * evenly spaced, the steps lead from one line to the next. Otherwise they are 0. With
 * `source_ahead` it prefetches that far on, which costs time where the source is in cache.
 *
 * Whichever task takes the span before `end_span` also zeroes the `padding` of its rows. If that
 * span ends at column `filled_end`, zeros fill it up to a vector, and `padding` is the rest. */
typedef struct {
    dnnb_buffer from, to;
    dnnb_type from_type, to_type;
    int32_t shift, follows_result;
    int64_t source_ahead, from_step, to_step, end_span, filled_end;
    reorder_span padding;
    const int64_t *from_rows, *to_rows, *from_columns;
    const reorder_span *column_spans, *row_spans;
    const reorder_task *tasks;
} reorder_args;

/* For column spans that are adjacent on both sides. */
void reorder_copy(const void *args, int64_t task, int64_t thread);

/* For row spans that are adjacent in the source and column spans that are adjacent in the result,
 * each of at most one vector. A task's rows count in row spans. Spans may overlap. */
void reorder_transpose(const void *args, int64_t task, int64_t thread);

/* Writes zeros to the column spans of the result. */
void reorder_clear(const void *args, int64_t task, int64_t thread);

/* Between planes of a few channels and pixels that hold them side by side, in either direction. A
 * step takes a vector of pixels: from each plane, or as one vector for each channel, in a row.
 * `picks` has a vector for each that it stores, which numbers its lanes among all that it loads.
 * Offsets count elements. */
enum { INTERLEAVED_CHANNELS = 4 };
typedef struct {
    int64_t image, first, end;
} interleave_task;

typedef struct {
    const char *from;
    char *to;
    const interleave_task *tasks;
    const int32_t *picks;
    int64_t channels, pixels;
    dnnb_type from_type, to_type;
    int32_t from_planes;
} interleave_args;

void reorder_interleave(const void *args, int64_t task, int64_t thread);

/* Widens fp8 and fp4 to a float type, or 4-bit integers to s8; or narrows f32 to fp8 or fp4. */
enum { NARROW_TASK_ELEMENTS = 4096 };
typedef struct {
    char *narrow, *wide;
    int64_t elements;
    dnnb_type wide_type;
    int32_t widens;
} narrow_args;

void reorder_narrow(const void *args, int64_t task, int64_t thread);

#endif
