/* The input transform of a patch. The file that includes this defines `spread`. */
#ifndef DNNB_WINOGRAD_SOURCE_H
#define DNNB_WINOGRAD_SOURCE_H

#include "conv/winograd_api.h"

/* `from` is at the patch's corner, in a vector's first channel. The next patch's new columns
 * are fetched meanwhile. */
INLINE operand load_input(const winograd_source *source, const winograd_patch *patch,
                          bool is_inside, int64_t lanes, const char *from, int y, int x) {
    const bool has_row = y >= patch->first_row && y < patch->end_row;
    const char *at = from + y * source->row_stride + x * source->column_stride;
    if (x < ACROSS_OUTPUTS)
        __builtin_prefetch(at + ACROSS * source->column_stride, 0, 2);
    if (is_inside || (has_row && x >= patch->first_column && x < patch->end_column))
        return load_source(at, lanes);
    return (operand){0};
}

INLINE void transform_vector(const winograd_source *source, const winograd_patch *patch,
                             bool is_inside, int64_t lanes, const char *corner, char *to) {
    const int64_t point_stride = source->point_stride;
    operand across[ACROSS][DOWN], d[MOST_POINTS];
    for (int y = 0; y < DOWN; y++) {
        FOR_POINTS(x, ACROSS)
            d[x] = load_input(source, patch, is_inside, lanes, corner, y, x);
        spread(ACROSS, d);
        FOR_POINTS(x, ACROSS)
            across[x][y] = d[x];
    }
    for (int x = 0; x < ACROSS; x++) {
        FOR_POINTS(y, DOWN)
            d[y] = across[x][y];
        spread(DOWN, d);
        FOR_POINTS(y, DOWN)
            vi_store(to + (x * DOWN + y) * point_stride, (vi)d[y]);
    }
}

/* Vector `first` of the channels goes to `points`, and the others after it. */
INLINE void transform_patch(const winograd_source *source, const winograd_patch *patch,
                            const char *data, int64_t first, int64_t end, char *points) {
    const bool is_inside = patch->end_row - patch->first_row == DOWN &&
                           patch->end_column - patch->first_column == ACROSS;
    for (int64_t v = first; v < end; v++, points += VEC_BYTES) {
        const char *corner = data + patch->src + source->vectors[v];
        const int64_t lanes = min_i64(OPERAND_LANES, source->channels - v * OPERAND_LANES);
        if (is_inside && lanes == OPERAND_LANES)
            transform_vector(source, patch, true, OPERAND_LANES, corner, points);
        else if (is_inside)
            transform_vector(source, patch, true, lanes, corner, points);
        else
            transform_vector(source, patch, false, lanes, corner, points);
    }
}

#endif
