/* The mean and variance of a span, mostly in one pass. */
#ifndef DNNB_MOMENTS_H
#define DNNB_MOMENTS_H

#include "loops/lines.h"

/* With a squared mean of up to so many variances, the sums lose at most two bits. */
static const float MOST_OFFSET = 3;

/* Sums of (x - pivot), and of its square. */
typedef struct {
    quad pivot, sum, squares;
} moments;

INLINE void add_moments(moments *m, const char *src, bool has_pivot, int64_t ahead, spot p) {
    vf x = source_at(src, p);
    if (has_pivot)
        x = or_neutral(x - result_for(&m->pivot, p), p, 0);
    else if (ahead)
        fetch_ahead(src, p, ahead);
    m->sum.at[p.v] += x;
    m->squares.at[p.v] = vf_fma(x, x, m->squares.at[p.v]);
}

INLINE moments moments_around(quad pivot, bool has_pivot, const char *src, span s, int64_t ahead) {
    moments m = {pivot, quad_of(0), quad_of(0)};
    WALK(s, add_moments, &m, src, has_pivot, ahead)
    return (moments){pivot, across(OP_ADD, m.sum), across(OP_ADD, m.squares)};
}

/* Sums around zero serve most data. Where they would cancel, a second pass goes around their mean.
 */
INLINE moments moments_of(const char *src, span s, float inverse_count, int64_t ahead) {
    const moments first = moments_around(quad_of(0), false, src, s, ahead);
    quad mean = quad_of(0);
    vi cancels = vi_splat(0);
    FOR_RESULTS(v) {
        mean.at[v] = first.sum.at[v] * inverse_count;
        cancels |= (1 + 1 / MOST_OFFSET) * mean.at[v] * first.sum.at[v] > first.squares.at[v];
    }
    return vi_mask_bits(cancels) ? moments_around(mean, true, src, s, 0) : first;
}

#endif
