/* Local response normalization, on tiles that span the axes of the window. Offsets count elements.
 *
 * A tile's squares go to scratch memory, where each of those axes has a border of zeros. A sum over
 * the window is then a sum of shifted copies, one axis after another, and has no edge cases. */
#ifndef DNNB_LRN_API_H
#define DNNB_LRN_API_H

#include "dnnbench.h"

enum { LRN_AXES = 3 };

/* Where one vector of a tile lies, in the tensors and in an array of the scratch memory. */
typedef struct {
    int64_t data, scratch;
} lrn_vector;

/* In scratch memory. */
typedef struct {
    int64_t reach, stride;
} lrn_axis;

/* Task t takes the tiles from cuts[t] to cuts[t + 1]. `tiles` has where each begins, and one more.
 * `vectors` may overlap. They come in fours of `lanes` elements each, or each is a whole quad. Four
 * more follow their end.
 *
 * `scratch` holds arrays of `array_length` floats: the squares, the sums after each axis but the
 * last, and going backward two more. Their elements lie from `first` to `end`, and the rest is
 * zero. The base of the power is k + gain * (the sum of squares). */
typedef struct {
    const char *src, *diff_dst;
    char *result;
    dnnb_buffer scratch;
    const int64_t *tiles, *cuts;
    const lrn_vector *vectors;
    int64_t vector_count, lanes, axis_count, array_length, first, end;
    lrn_axis axes[LRN_AXES];
    float k, gain, beta;
} lrn_tiles_args;

void lrn_tiles(const void *args, int64_t task, int64_t thread);

/* A window within a plane, whose tile would outgrow L1. The planes have `height` rows of `length`
 * elements, at least a vector's, and task t takes those from cuts[t] to cuts[t + 1]. A row's sums
 * over `reach` rows each way go to `line`, between two `border`s of zeros, and are then summed
 * `across`. Going backward, `ring` keeps two arrays for each of the last rows, a power of two.
 * Going forward, a task may go down its rows in strips of `strip_length` elements. */
typedef struct {
    const char *src, *diff_dst;
    char *result;
    dnnb_buffer line, ring;
    const int64_t *cuts;
    int64_t height, length, strip_length, reach, border, ring_rows, ring_stride;
    lrn_axis across;
    float k, gain, beta;
    int32_t fetches;
} lrn_rows_args;

void lrn_rows(const void *args, int64_t task, int64_t thread);

#endif
