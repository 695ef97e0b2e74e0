/* The sums over a window, and their power. A kernel is built for one type, DNNB_DATA, one
 * direction, DNNB_BACKWARD, and one power, DNNB_POWER. */
#ifndef DNNB_LRN_TERMS_H
#define DNNB_LRN_TERMS_H

#include "loops/tensor.h"
#include "lrn/lrn_api.h"
#include "ukernel/eltwise.h"

enum { ANY_POWER, THREE_QUARTERS };

static const lrn_vector IN_A_ROW[] = {{0, 0}, {0, LANES}, {0, 2 * LANES}, {0, 3 * LANES}};

/* w^-3/4 within a few roundings for a normal w, without a root or a division. The bits of w give u,
 * a rough w^-1/4. With e = 1 - w u^4 the result is u^3 (1 - e)^-3/4, and the last factor is fitted.
 */
INLINE quad three_quarters(quad w, int count) {
    enum { FOURTH_ROOT_BITS = 0x4f581800, TERMS = 6 };
    static const float fit[TERMS] = {0.547515319F, 0.575041233F, 0.601492979F,
                                     0.656197476F, 0.750000062F, 1};
    quad cubes = w, e = w, series = w;
    FOR_QUAD(v, count) {
        const vf u = (vf)(FOURTH_ROOT_BITS - ((vu)w.at[v] >> 2)), square = u * u;
        e.at[v] = vf_fma(-(w.at[v] * square), square, vf_splat(1));
        cubes.at[v] = square * u;
        series.at[v] = vf_splat(fit[0]);
        PIN(e.at[v]);
    }
    /* The vectors take turns, since each step must wait for the one before it. */
    UNROLL
    for (int term = 1; term < TERMS; term++)
        FOR_QUAD(v, count) {
            series.at[v] = vf_fma(series.at[v], e.at[v], vf_splat(fit[term]));
            PIN(series.at[v]);
        }
    /* An infinite w would give minus infinity. */
    FOR_QUAD(v, count)
        cubes.at[v] *= vf_max(vf_splat(0), series.at[v]);
    return cubes;
}

INLINE quad factors_of(quad w, float beta, int count) {
    if (DNNB_POWER == THREE_QUARTERS)
        return three_quarters(w, count);
    FOR_QUAD(v, count)
        w.at[v] = vf_pow(w.at[v], -beta);
    return w;
}

/* Along one axis. The usual reaches of 1 and 2 take no loop. */
INLINE quad window_sums(const float *array, lrn_axis axis, const lrn_vector at[QUAD_VECTORS],
                        int count) {
    quad sums = {{{0}, {0}, {0}, {0}}};
    FOR_QUAD(v, count)
        sums.at[v] = vf_load(array + at[v].scratch);
    const float *before = array, *after = array;
    UNROLL
    for (int tap = 1; tap <= 2; tap++)
        if (tap <= axis.reach) {
            before -= axis.stride;
            after += axis.stride;
            FOR_QUAD(v, count)
                sums.at[v] += vf_load(before + at[v].scratch) + vf_load(after + at[v].scratch);
        }
    for (int64_t tap = 3; __builtin_expect(tap <= axis.reach, false); tap++) {
        const int64_t shift = opaque(tap) * axis.stride;
        FOR_QUAD(v, count)
            sums.at[v] +=
                vf_load(array - shift + at[v].scratch) + vf_load(array + shift + at[v].scratch);
    }
    return sums;
}

#endif
