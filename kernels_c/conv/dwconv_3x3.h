/* A segment of one line of outputs, under a depthwise filter that is three taps wide and at most
 * three high. One vector of channels walks along it, and loads each source vector once for each
 * output line. Only the first and the last input can be padding. */
#ifndef DNNB_DWCONV_3X3_H
#define DNNB_DWCONV_3X3_H

#include "conv/conv_api.h"
#include "simd/convert.h"

enum { FILTER_TAPS = 3, FILTER_ROWS = 3 };

#define FOR_FILTER_ROWS(r, rows)                                                                   \
    UNROLL                                                                                         \
    for (int r = 0; r < FILTER_ROWS; r++)                                                          \
        if (r < (rows))
#define FOR_TAPS(tap)                                                                              \
    UNROLL                                                                                         \
    for (int tap = 0; tap < FILTER_TAPS; tap++)

/* Applies X(rows, stride) to each kernel. A line in the padding uses no row of the filter. */
// clang-format off
#define EACH_HEIGHT(X, stride) X(0, stride) X(1, stride) X(2, stride) X(3, stride)
#define EACH_FILTER(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
// clang-format on

/* The source under each row of the filter: the next input is at rows[r] + at. */
typedef struct {
    const char *rows[FILTER_ROWS];
    int64_t at, column_bytes, lanes;
} inputs;

typedef struct {
    vi at[FILTER_ROWS];
} input_column;

INLINE input_column next_column(dnnb_type type, int rows, inputs *in) {
    input_column column = {{{0}, {0}, {0}}};
    FOR_FILTER_ROWS(r, rows) {
        column.at[r] = load_widened(type, in->rows[r] + in->at, in->lanes);
        PIN(column.at[r]);
    }
    in->at += in->column_bytes;
    return column;
}

#endif
