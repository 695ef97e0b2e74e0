/* The sizes of a Winograd tile, which the build fixes: F(OUTPUTS, TAPS) along each axis. */
#ifndef DNNB_WINOGRAD_POINTS_H
#define DNNB_WINOGRAD_POINTS_H

#include "simd/convert.h"

enum { DOWN_OUTPUTS = DNNB_DOWN_OUTPUTS, DOWN_TAPS = DNNB_DOWN_TAPS };
enum { ACROSS_OUTPUTS = DNNB_ACROSS_OUTPUTS, ACROSS_TAPS = DNNB_ACROSS_TAPS };
enum { DOWN = DOWN_OUTPUTS + DOWN_TAPS - 1, ACROSS = ACROSS_OUTPUTS + ACROSS_TAPS - 1 };
enum { POINTS = DOWN * ACROSS, MOST_POINTS = 8 };

#define FOR_POINTS(i, count)                                                                       \
    UNROLL                                                                                         \
    for (int i = 0; i < MOST_POINTS; i++)                                                          \
        if (i < (count))

#endif
