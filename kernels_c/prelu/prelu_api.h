/* PReLU on any dense layout, with any broadcast of the slopes.
 *
 * The data are runs of consecutive elements, at units[u] + repeats[r]. The runs of unit u share
 * their slopes, which begin at u * slope_stride. With a `period` of 0 a run has one slope.
 * Otherwise element i has slope i % period, and the period is a multiple of a quad or covers the
 * run. Offsets are in elements. */
#ifndef DNNB_PRELU_API_H
#define DNNB_PRELU_API_H

#include "dnnbench.h"

/* Elements `start` to `end` of some runs. They begin at slope `first_slope`, and take `slopes` of
 * them. Backward, the task alone sums into the copy of the slopes' gradient at `sums`. */
typedef struct {
    int64_t first_unit, end_unit, first_repeat, end_repeat, start, end, first_slope, slopes, sums;
} prelu_task;

/* Backward, `out` is diff_src. If no slope is shared, its gradient goes straight to `diff_slopes`.
 * With `joins_units`, short runs of one slope each follow one another, and tasks take them whole.
 */
enum { PRELU_JOINED_UNITS = 16, PRELU_LONGEST_JOINED = 256 };
typedef struct {
    const char *src, *diff_dst, *slopes;
    char *out, *diff_slopes;
    float *sums;
    const int64_t *units, *repeats;
    const prelu_task *tasks;
    int64_t period, slope_stride;
    int32_t streams, joins_units;
} prelu_args;

/* At most a vector of gradients that are adjacent both in the sums and in the result. */
typedef struct {
    int64_t sums, result, lanes;
} prelu_piece;

/* Each gradient is the total of its sums at all the offsets in `copies`, in their order. */
typedef struct {
    const float *sums;
    char *diff_slopes;
    const prelu_piece *pieces;
    const int64_t *copies;
    int64_t piece_count, pieces_per_task, copy_count;
} prelu_merge_args;

void prelu_forward(const void *args, int64_t task, int64_t thread);
void prelu_backward(const void *args, int64_t task, int64_t thread);
void prelu_merge(const void *args, int64_t task, int64_t thread);

#endif
