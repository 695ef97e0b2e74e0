/* Vectors of f64, with their exponential and logarithm. */
#ifndef DNNB_DOUBLES_VECTORS_H
#define DNNB_DOUBLES_VECTORS_H

#include "simd/simd.h"

#include <float.h>
#include <math.h>

typedef double vd __attribute__((vector_size(VEC_BYTES)));
typedef uint64_t vq __attribute__((vector_size(VEC_BYTES)));
typedef __typeof__((vd){0} < (vd){0}) vd_mask;

enum { DOUBLE_LANES = VEC_BYTES / 8, MANTISSA_BITS = 52, EXPONENT_BIAS = 1023 };
enum { EXP_TERMS = 13, LOG_TERMS = 11 };

/* Adding it rounds to a whole number, which then stands in the low bits. */
static const double ROUNDER = 0x1.8p52;
/* The first has so few bits that its product with an exponent is exact. */
static const double LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33;
static const double LOG2_E = 1.4426950408889634, ROOT_OF_HALF = 0.7071067811865476;

INLINE vd vd_splat(double x) { return x - (vd){0}; }

INLINE vd vd_select(vd_mask mask, vd a, vd b) {
    return (vd)((mask & (vd_mask)a) | (~mask & (vd_mask)b));
}

INLINE vd vd_where(vd_mask mask, vd x) { return (vd)(mask & (vd_mask)x); }

INLINE vd vd_abs(vd x) { return (vd)((vq)x & INT64_MAX); }

/* NaN stays. */
INLINE vd vd_clamp(vd x, double low, double high) {
    return vd_select(x < low, vd_splat(low), vd_select(x > high, vd_splat(high), x));
}

/* Lanes beyond `count` get the filler. */
INLINE vd vd_load(const double *from, int64_t count, double filler) {
    vd x = vd_splat(filler);
    if (count >= DOUBLE_LANES)
        memcpy(&x, from, sizeof x);
    else
        memcpy(&x, from, (size_t)count * sizeof *from);
    return x;
}

INLINE void vd_store(double *to, vd x, int64_t count) {
    if (count >= DOUBLE_LANES)
        memcpy(to, &x, sizeof x);
    else
        memcpy(to, &x, (size_t)count * sizeof *to);
}

INLINE vd vd_power_of_two(vd n) {
    return (vd)((vq)(n + (ROUNDER + EXPONENT_BIAS)) << MANTISSA_BITS);
}

INLINE vd vd_exp(vd x) {
    const double underflows = -746, overflows = 710;
    const vd_mask is_zero = x < underflows;
    /* Masked elements would otherwise pass through subnormals, which is slow. */
    x = vd_clamp(vd_where(~is_zero, x), underflows, overflows);
    const vd n = x * LOG2_E + ROUNDER - ROUNDER, rest = x - n * LN2_HIGH - n * LN2_LOW;
    vd series = vd_splat(1);
    double coefficient = 1;
    UNROLL
    for (int k = EXP_TERMS; k > 0; k--)
        series = series * rest + (coefficient *= k);
    /* In two factors, since 2^n alone may be out of range. */
    const vd half = n * 0.5 + ROUNDER - ROUNDER;
    return vd_where(~is_zero,
                    series / coefficient * vd_power_of_two(half) * vd_power_of_two(n - half));
}

/* With x = m 2^n and m near 1, log(m) is 2 atanh((m - 1) / (m + 1)). */
INLINE vd vd_log(vd x) {
    const vd_mask is_tiny = x < DBL_MIN;
    const vq bits = (vq)vd_select(is_tiny, x * 0x1p52, x);
    const vq field = (bits + ((vq)vd_splat(1) - (vq)vd_splat(ROOT_OF_HALF))) >> MANTISSA_BITS;
    const vd m = (vd)(bits - ((field - EXPONENT_BIAS) << MANTISSA_BITS));
    const vd n = (vd)(field | (vq)vd_splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS) -
                 vd_where(is_tiny, vd_splat(MANTISSA_BITS));
    const vd s = (m - 1) / (m + 1), square = s * s;
    vd series = {0};
    UNROLL
    for (int k = LOG_TERMS; k >= 0; k--)
        series = series * square + 2.0 / (2 * k + 1);
    const vd special = vd_select(x == 0, vd_splat(-INFINITY), vd_select(x < 0, vd_splat(NAN), x));
    return vd_select((x > 0) & (x <= DBL_MAX), n * LN2_HIGH + (s * series + n * LN2_LOW), special);
}

#endif
