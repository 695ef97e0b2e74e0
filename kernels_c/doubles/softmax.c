#include "doubles/doubles_api.h"
#include "doubles/vectors.h"

/* What is reduced at once: in each segment, a whole row or one vector of columns. */
typedef struct {
    int64_t start, length;
    const int64_t *first_segment, *end_segment;
} span;

typedef enum { MAXIMA, POWERS, NORMALIZED, PRODUCTS, GRADIENTS } pass;

INLINE vd merged(pass which, vd a, vd b) {
    return which == MAXIMA ? vd_select(b > a, b, a) : a + b;
}

/* Does a pass's work on one vector, and gives what it adds to the reduction. */
INLINE vd step(pass which, const doubles_softmax_args *args, int64_t at, int64_t count, vd largest,
               vd total) {
    const vd x = vd_load(args->src + at, count, which >= PRODUCTS ? 0 : -INFINITY);
    const vd dy = which >= PRODUCTS ? vd_load(args->diff_dst + at, count, 0) : x;
    double *result = args->result + at;
    switch (which) {
    case MAXIMA:
        break;
    case POWERS: {
        const vd powers = vd_exp(x - largest);
        vd_store(result, args->is_log ? x - largest : powers, count);
        return powers;
    }
    case NORMALIZED: {
        const vd kept = vd_load(result, count, 0);
        vd_store(result, args->is_log ? kept - total : kept * total, count);
        break;
    }
    case PRODUCTS:
        return args->is_log ? dy : dy * x;
    case GRADIENTS:
        vd_store(result, args->is_log ? dy - vd_exp(x) * total : x * (dy - total), count);
        break;
    }
    return x;
}

INLINE vd walk(pass which, const doubles_softmax_args *args, span s, vd largest, vd total) {
    vd reduced = vd_splat(which == MAXIMA ? -INFINITY : 0);
    for (const int64_t *segment = s.first_segment; segment < s.end_segment; segment++)
        for (int64_t i = 0; i < s.length; i += DOUBLE_LANES)
            reduced =
                merged(which, reduced,
                       step(which, args, s.start + *segment + i, s.length - i, largest, total));
    if (!args->is_row)
        return reduced;
    vd all = vd_splat(reduced[0]);
    for (int lane = 1; lane < DOUBLE_LANES; lane++)
        all = merged(which, all, vd_splat(reduced[lane]));
    return all;
}

INLINE void softmax(const doubles_softmax_args *args, span s) {
    const vd zero = {0};
    if (args->diff_dst) {
        walk(GRADIENTS, args, s, zero, walk(PRODUCTS, args, s, zero, zero));
        return;
    }
    vd largest = walk(MAXIMA, args, s, zero, zero);
    if (args->zeroes_empty_rows)
        largest = vd_where(largest != -INFINITY, largest);
    const vd total = walk(POWERS, args, s, largest, zero);
    walk(NORMALIZED, args, s, zero, args->is_log ? vd_log(total) : vd_where(total != 0, 1 / total));
}

void doubles_softmax(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const doubles_softmax_args args = *(const doubles_softmax_args *)raw;
    const lines_task task = args.lines.tasks[task_index];
    const int64_t *segments = args.lines.segments;
    const int64_t width = args.is_row ? args.lines.length : DOUBLE_LANES;
    for (int64_t line = task.first_line; line < task.end_line; line++)
        for (int64_t first = task.first; first < task.end; first += width)
            softmax(&args, (span){args.lines.starts[line] + first, min_i64(width, task.end - first),
                                  segments + task.first_segment, segments + task.end_segment});
}
