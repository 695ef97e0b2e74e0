/* Moves single elements, where runs are shorter than a vector. Offsets count elements.
 *
 * The result is made of periods. All in one segment, such as the pixels of a block of channels,
 * pick their elements in the same way. */
#ifndef DNNB_SHUFFLE_API_H
#define DNNB_SHUFFLE_API_H

#include "dnnbench.h"

/* Its first period lies at `result`, and the offsets of its windows count from `source`. */
typedef struct {
    int64_t source, result, periods, segment;
} shuffle_task;

/* Vector v of a period begins at v * LANES, except that the last one ends with the period. It takes
 * its lanes from DNNB_WINDOWS vectors of the source. By segment, vector and window, `windows` has
 * where each begins, and `picks` which of its lanes each lane takes, or -1.
 *
 * With as many windows as lanes, each window is one element, and `picks` has a mask for each
 * vector. `streams` needs a period of whole vectors. */
typedef struct {
    const char *from;
    char *to;
    const shuffle_task *tasks;
    const int64_t *windows;
    const int32_t *picks;
    int64_t period;
    int32_t streams;
} shuffle_args;

void shuffle_picks(const void *args, int64_t task, int64_t thread);

#endif
