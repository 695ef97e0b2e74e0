/* Reductions along some axes of a dense tensor, and the kernels that build on them.
 *
 * Memory is a table of lines by segments, each of `length` adjacent elements: the one at
 * starts[line] + segments[segment]. The reduction runs over the segments. In a build with DNNB_ROWS
 * it also runs along them, and a line has one result. Otherwise a line has `length` results, and
 * each lane reduces a column. Results are numbered in the order of memory. */
#ifndef DNNB_LINES_API_H
#define DNNB_LINES_API_H

#include "loops/map_api.h"

/* A long reduction is cut into parts, whose results a later step merges. */
typedef struct {
    int64_t first_line, end_line, first_segment, end_segment, first, end, part;
} lines_task;

/* A kernel takes `batch` spans, and no more than a vector has lanes, through each of its passes at
 * once, so that their chains of dependent instructions overlap. Meanwhile it fetches the elements
 * that lie so far `ahead`. */
enum { MOST_SPANS = 8 };
typedef struct {
    const int64_t *starts, *segments;
    const lines_task *tasks;
    int64_t length, results, parts, batch, ahead;
} lines;

typedef enum {
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_SUM,
    REDUCE_MUL,
    REDUCE_ABS,
    REDUCE_SQUARES,
    REDUCE_POWERS,
    /* A pivot near the mean, and the sums of (x - pivot) and of its square */
    REDUCE_MOMENTS,
    /* The sums of dy and of dy (x - mean) */
    REDUCE_GRADIENTS
} reduce_kind;

/* `to` is f32, by statistic, part and result. */
typedef struct {
    lines lines;
    const char *src, *diff_dst;
    const float *means;
    task_tensor to;
    reduce_kind kind;
    float power;
} reduce_args;

void reduce_lines(const void *args, int64_t task, int64_t thread);

#endif
