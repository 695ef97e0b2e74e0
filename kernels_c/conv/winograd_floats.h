/* Winograd's transforms in f32, along one axis of `n` points: 0, the first pairs of 1 and -1, 2 and
 * -2, 1/2 and -1/2, and infinity. With one point they change nothing. */
#ifndef DNNB_WINOGRAD_FLOATS_H
#define DNNB_WINOGRAD_FLOATS_H

#include "conv/winograd_points.h"

typedef vf operand;
typedef vf total;
enum { OPERAND_LANES = LANES, MOST_PAIRS = MOST_POINTS / 2 - 1 };

INLINE operand load_source(const char *from, int64_t lanes) {
    return vf_load_as(DNNB_F32, from, lanes);
}

INLINE int pairs_of(int n) { return n / 2 - 1; }

/* Of a pair's positive point. */
INLINE float power(int pair, int exponent) {
    const float size = (float)(1 << exponent);
    return pair == 0 ? 1 : pair == 1 ? size : 1 / size;
}

INLINE vf add_multiple(vf sum, float factor, vf x) {
    return factor == 1 ? sum + x : vf_fma(vf_splat(factor), x, sum);
}

INLINE void spread_4(vf d[MOST_POINTS]) {
    const vf first = d[2] - d[0], sum = d[2] + d[1];
    d[3] -= d[1];
    d[2] -= d[1];
    d[1] = sum;
    d[0] = first;
}

INLINE void spread_6(vf d[MOST_POINTS]) {
    const vf even_1 = add_multiple(d[4], -4, d[2]), odd_1 = add_multiple(d[3], -4, d[1]);
    const vf even_2 = d[4] - d[2], odd_2 = d[3] - d[1];
    d[0] = add_multiple(even_2, -4, d[2] - d[0]);
    d[5] = add_multiple(d[5] - d[3], -4, odd_2);
    d[1] = even_1 + odd_1;
    d[2] = even_1 - odd_1;
    d[3] = add_multiple(even_2, 2, odd_2);
    d[4] = add_multiple(even_2, -2, odd_2);
}

INLINE void spread_8(vf d[MOST_POINTS]) {
    /* For each pair: x^4 + middle x^2 + last is zero at the other two. */
    const float middle[MOST_PAIRS] = {-4.25F, -1.25F, -5}, last[MOST_PAIRS] = {1, 0.25F, 4};
    vf even[MOST_PAIRS], odd[MOST_PAIRS];
    FOR_POINTS(q, MOST_PAIRS) {
        even[q] = add_multiple(add_multiple(d[6], middle[q], d[4]), last[q], d[2]);
        odd[q] = add_multiple(add_multiple(d[5], middle[q], d[3]), last[q], d[1]);
    }
    d[0] = add_multiple(d[6] - d[0], 5.25F, d[2] - d[4]);
    d[7] = add_multiple(d[7] - d[1], 5.25F, d[3] - d[5]);
    FOR_POINTS(q, MOST_PAIRS) {
        d[2 * q + 1] = add_multiple(even[q], power(q, 1), odd[q]);
        d[2 * q + 2] = add_multiple(even[q], -power(q, 1), odd[q]);
    }
}

/* The input transform. */
INLINE void spread(int n, vf d[MOST_POINTS]) {
    if (n == 4)
        spread_4(d);
    else if (n == 6)
        spread_6(d);
    else if (n == 8)
        spread_8(d);
}

/* The output transform. The results replace the first `count`. */
INLINE void gather(int n, int count, vf m[MOST_POINTS]) {
    if (n == 1)
        return;
    const vf at_zero = m[0], at_infinity = m[n - 1];
    vf halves[2][MOST_PAIRS];
    FOR_POINTS(q, pairs_of(n)) {
        halves[0][q] = m[2 * q + 1] + m[2 * q + 2];
        halves[1][q] = m[2 * q + 1] - m[2 * q + 2];
    }
    FOR_POINTS(i, count) {
        vf sum = halves[i % 2][0];
        if (i == 0 || i == count - 1)
            sum += i ? at_infinity : at_zero;
        FOR_POINTS(q, pairs_of(n))
            sum = q ? add_multiple(sum, power(q, i), halves[i % 2][q]) : sum;
        m[i] = sum;
    }
}

/* The transpose of gather: the values at all points of a polynomial of `count` coefficients. */
INLINE void evaluate(int n, int count, vf c[MOST_POINTS]) {
    vf halves[2][MOST_PAIRS];
    FOR_POINTS(q, pairs_of(n)) {
        FOR_POINTS(i, count)
            halves[i % 2][q] =
                i < 2 ? c[i] : add_multiple(halves[i % 2][q], power(q, i & ~1), c[i]);
    }
    c[n - 1] = c[count - 1];
    FOR_POINTS(q, pairs_of(n)) {
        c[2 * q + 1] = add_multiple(halves[0][q], power(q, 1), halves[1][q]);
        c[2 * q + 2] = add_multiple(halves[0][q], -power(q, 1), halves[1][q]);
    }
}

INLINE vf whole_sum(vf gathered, const char *initial) { return gathered + vf_load(initial); }

#endif
