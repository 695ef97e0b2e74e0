/* Windows over an image: pooling and resampling, in both directions.
 *
 * A tensor is planes of rows of pixels, each of `channels` adjacent elements. A result is a
 * weighted sum, or the maximum, of the pixels where its row's taps cross its column's. Going
 * backward the taps are those that read a pixel, so that every result is still written once.
 *
 * Unless the window `is_direct`, a row takes two passes. The first joins the rows of its taps,
 * along their whole length, into `work`. The second joins the columns of that.
 *
 * With `runs`, the runs[i] pixels from column i on each have their taps one pixel further on, as
 * with a stride of 1. They are taken as one long pixel, which fills its vectors.
 *
 * A build with DNNB_PIXELS reads `runs` otherwise. Each is 1, or that many periods of `period`
 * pixels, where every period has the taps of the one before, `advance` elements further on.
 * Without such periods it `stacks_rows`: that many go through the second pass together. */
#ifndef DNNB_WINDOW_API_H
#define DNNB_WINDOW_API_H

#include "loops/map_api.h"

/* DNNB_WINDOW is one of these. ARGMAX also records the number of the first tap with the maximum,
 * and ROUTE adds up the gradients of the results that recorded this one. The last three take any
 * four bytes for an element. */
typedef enum {
    WINDOW_SUM,
    WINDOW_MAX,
    WINDOW_ARGMAX,
    WINDOW_ROUTE,
    WINDOW_COPY,
    WINDOW_MAX_S8,
    WINDOW_MAX_U8
} window_kind;

/* `offset` counts elements. A pixel's tap has the sum of its row's and its column's numbers. */
typedef struct {
    int64_t offset;
    float weight;
    int32_t number;
} window_tap;

/* Result i has the taps from bounds[i] to bounds[i + 1]. */
typedef struct {
    const int64_t *bounds;
    const void *taps;
    int64_t count;
} window_axis;

/* With few channels, a build with DNNB_PICKS fills its vectors from several pixels. The first pass
 * then takes together the alike[row] rows whose taps are each one row further on. The second takes
 * groups of `group_rows`, in vectors of `vector_step` results with `picks` taps. For each of these
 * `tables` has four vectors: where in `work` two vectors begin, in its first two lanes; the lanes
 * of those that it takes, or -1 for none; their weights; and their numbers. */
enum { WINDOW_GROUPS = 4, WINDOW_TABLE_VECTORS = 4 };
typedef struct {
    const char *from;
    task_tensor to;
    char *chosen;
    dnnb_buffer work;
    window_axis rows, columns;
    const int64_t *cuts, *alike, *runs;
    const int32_t *tables;
    int64_t channels, from_row, from_plane, work_size, group_rows, vector_step, picks,
        lines_per_pick, period, advance;
    float lowest;
    int32_t is_direct, joins_planes, stacks_rows, fetches_results;
} window_args;

/* Task t takes the rows from cuts[t] to cuts[t + 1], counted through all planes. For
 * `joins_planes` it begins with a plane, and a pixel is one vector. */
void window_rows(const void *args, int64_t task, int64_t thread);

/* The gradient of a maximum where few taps would match: of one channel, or large windows. Result i
 * of a plane adds its gradient at corners[i] + offsets[its recorded tap]. Tasks take whole planes.
 */
typedef struct {
    const float *from;
    task_tensor to;
    const char *chosen;
    const int64_t *cuts, *corners, *offsets;
    int64_t from_plane, to_plane;
} scatter_args;

void window_scatter(const void *args, int64_t task, int64_t thread);

#endif
