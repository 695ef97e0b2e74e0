/* The mean and variance of a span, mostly in one pass. */
#ifndef DNNB_MOMENTS_H
#define DNNB_MOMENTS_H

#include "loops/lines.h"

#ifndef DNNB_FETCHES_COLUMNS
#define DNNB_FETCHES_COLUMNS 0
#endif

/* Short columns are not read quite in order, which the CPU's own prefetcher needs. */
INLINE void fetch_columns(const char *tensor, spot p, int64_t ahead) {
    if (DNNB_FETCHES_COLUMNS)
        fetch_ahead(tensor, p, ahead);
}

/* With a squared mean of up to this many variances, the sums lose at most two bits. */
static const float MOST_OFFSET = 3;

/* Sums of (x - pivot), and of its square. */
typedef struct {
    quad pivot, sum, squares;
} moments;

INLINE void add_moments(moments *m, const char *src, bool has_pivot, int64_t ahead, spot p) {
    vf x = source_at(src, p);
    fetch_columns(src, p, ahead);
    if (has_pivot)
        x = or_neutral(x - result_for(&m->pivot, p), p, 0);
    m->sum.at[p.v] += x;
    m->squares.at[p.v] = vf_fma(x, x, m->squares.at[p.v]);
}

INLINE moments with_moments(moments m, bool has_pivot, const char *src, span s, int64_t ahead) {
    WALK(s, add_moments, &m, src, has_pivot, ahead)
    return (moments){m.pivot, across(OP_ADD, m.sum), across(OP_ADD, m.squares)};
}

/* Sums around zero serve most data. Where they would cancel, a second pass goes around their mean.
 */
INLINE moments without_cancellation(moments first, const char *src, span s) {
    const float inverse_count = 1 / (float)(s.segment_count * (DNNB_ROWS ? s.width : 1));
    quad mean = quad_of(0);
    vi is_doubtful = vi_splat(0);
    FOR_RESULTS(v) {
        mean.at[v] = first.sum.at[v] * inverse_count;
        is_doubtful |= (1 + 1 / MOST_OFFSET) * mean.at[v] * first.sum.at[v] > first.squares.at[v];
    }
    if (__builtin_expect(!vi_mask_bits(is_doubtful), true))
        return first;
    return with_moments((moments){mean, quad_of(0), quad_of(0)}, true, src, s, 0);
}

#endif
