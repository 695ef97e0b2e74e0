/* Elementary functions on vectors. Each is accurate to a few units in the last place, except that
 * gelu's error is 2e-7 of its argument. NaN passes through all of them. */
#ifndef DNNB_ELTWISE_H
#define DNNB_ELTWISE_H

#include <math.h>

#include "simd/simd.h"

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
static const float LN2_HIGH = 0.693145751953125F, LN2_LOW = 1.42860682e-6F;
static const float LOG2_E = 1.44269504F, SQRT_HALF = 0.707106781F;

/* Coefficients run from the highest power down. */
INLINE vf polynomial(vf x, const float *coefficients, int count) {
    vf value = vf_splat(coefficients[0]);
    UNROLL
    for (int i = 1; i < count; i++)
        value = vf_fma(value, x, vf_splat(coefficients[i]));
    return value;
}

INLINE vf power_of_two(vi exponent) {
    return (vf)(((vu)exponent + EXPONENT_BIAS) << MANTISSA_BITS);
}

/* Splits e^x into 2^exponent * (1 + result). */
INLINE vf reduced_expm1(vf x, vi *exponent) {
    static const float taylor[] = {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2};
    *exponent = vi_round(x * LOG2_E);
    const vf n = vf_from_int(*exponent);
    const vf r = vf_fma(n, vf_splat(-LN2_LOW), vf_fma(n, vf_splat(-LN2_HIGH), x));
    return vf_fma(polynomial(r, taylor, 6), r * r, r);
}

/* Adding this rounds to a whole number, and leaves that in the low bits, with an exponent's bias.
 */
static const float EXPONENT_ROUNDER = 0x1.8p23F + EXPONENT_BIAS;

/* A minimax fit of e^r, within 1e-7 for r up to ln 2 / 2 in size. */
INLINE vf exp_near_zero(vf r) {
    static const float fit[] = {0.00829029085F, 0.0418981148F, 0.166676376F,
                                0.499991482F,   0.999999707F,  1};
    return polynomial(r, fit, 6);
}

/* Splits e^x into scale * result, for x from -88, where the scale is zero, to 89, where it is
 * infinite. */
INLINE vf split_exp(vf x, vf *scale) {
    const vf rounded = vf_fma(x, vf_splat(LOG2_E), vf_splat(EXPONENT_ROUNDER));
    *scale = (vf)((vu)rounded << MANTISSA_BITS);
    return exp_near_zero(vf_fma(rounded - EXPONENT_ROUNDER, vf_splat(-(LN2_HIGH + LN2_LOW)), x));
}

/* For x up to 88. Most subnormal results are zero. */
INLINE vf vf_exp_normal(vf x) {
    vf scale;
    const vf fraction = split_exp(vf_max(vf_splat(-88), x), &scale);
    return fraction * scale;
}

INLINE vf vf_exp(vf x) {
    x = vf_clamp(x, vf_splat(-104), vf_splat(89));
    const vi exponent = vi_round(x * LOG2_E), half = exponent >> 1;
    const vf n = vf_from_int(exponent);
    const vf r = vf_fma(n, vf_splat(-LN2_LOW), vf_fma(n, vf_splat(-LN2_HIGH), x));
    /* Two factors, so that the result can overflow or be subnormal while neither is. */
    return exp_near_zero(r) * power_of_two(half) * power_of_two(exponent - half);
}

/* For x up to 88. */
INLINE vf vf_expm1(vf x) {
    vi exponent;
    const vf fraction = reduced_expm1(vf_max(vf_splat(-80), x), &exponent);
    const vf scale = power_of_two(exponent);
    return vf_fma(scale, fraction, scale - 1);
}

/* For t from -0.3 to 1, as 2 atanh(t / (2 + t)). */
INLINE vf vf_log1p(vf t) {
    static const float series[] = {2.F / 13, 2.F / 11, 2.F / 9, 2.F / 7, 2.F / 5, 2.F / 3, 2};
    const vf s = t / (t + 2);
    return s * polynomial(s * s, series, 7);
}

INLINE vf vf_log(vf x) {
    const vi is_subnormal = x < 0x1p-126F;
    const vu bits = (vu)vf_select(is_subnormal, x * 0x1p24F, x);
    const vi exponent = (vi)(bits - (vu)vf_splat(SQRT_HALF)) >> MANTISSA_BITS;
    const vf mantissa = (vf)(bits - ((vu)exponent << MANTISSA_BITS));
    const vf n = vf_from_int(exponent - (is_subnormal & 24));
    const vf finite =
        vf_fma(n, vf_splat(LN2_HIGH), vf_fma(n, vf_splat(LN2_LOW), vf_log1p(mantissa - 1)));
    const vf special = vf_select(x == 0, vf_splat(-INFINITY), vf_select(x < 0, vf_splat(NAN), x));
    return vf_select((x > 0) & (x < INFINITY), finite, special);
}

/* A minimax fit of tanh(x) / x by a ratio of polynomials in x^2. Beyond 9 the result is 1. */
INLINE vf vf_tanh(vf x) {
    static const float above[] = {1.34194799e-8F, 2.06610196e-5F, 0.00349898145F, 0.13383968F, 1};
    static const float below[] = {7.8045906e-7F, 0.000329101436F, 0.0258901508F, 0.467172895F, 1};
    x = vf_clamp(x, vf_splat(-9), vf_splat(9));
    const vf ratio = x * polynomial(x * x, above, 5) / polynomial(x * x, below, 5);
    return vf_clamp(ratio, vf_splat(-1), vf_splat(1));
}

/* x / (1 + e^t) */
INLINE vf vf_gated(vf x, vf t) {
    vf scale;
    const vf fraction = split_exp(vf_clamp(t, vf_splat(-88), vf_splat(89)), &scale);
    return x / vf_fma(fraction, scale, vf_splat(1));
}

INLINE vf vf_logistic(vf x) { return vf_gated(vf_splat(1), -x); }

/* log(1 + e^(alpha x)) / alpha. The large part is x itself, since alpha x may overflow. */
INLINE vf vf_soft_relu(vf x, float alpha) {
    const vf scaled = alpha * x;
    return vf_select(scaled > 0, x, vf_splat(0)) + vf_log1p(vf_exp_normal(-vf_abs(scaled))) / alpha;
}

/* tanh(log(1 + e)) is n / (n + 2), with n = e (e + 2). */
INLINE vf vf_mish(vf x) {
    const vf e = vf_exp_normal(vf_min(vf_splat(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* (1 + tanh(u)) / 2 is 1 / (1 + e^t), with t = -2u. */
static const float GELU_LINEAR = 1.59576912F, GELU_CUBIC = 1.59576912F * 0.044715F;

INLINE vf gelu_tanh_exponent(vf x) {
    return x * vf_fma(x * x, vf_splat(-GELU_CUBIC), vf_splat(-GELU_LINEAR));
}

/* The normal distribution, within 2e-7: a minimax fit by a ratio of polynomials in x^2. */
INLINE vf vf_normal(vf x) {
    static const float above[] = {6.76292429e-6F, 0.000373116684F, 0.00590641803F, 0.0549012076F,
                                  0.398941715F};
    static const float below[] = {5.63403389e-7F, 0.000133886204F, 0.00304672956F,
                                  0.0405340402F,  0.30427453F,     1};
    const float reach = 5.4F;
    const vf y = vf_min(vf_splat(reach), x);
    const vf share = 0.5F + y * polynomial(y * y, above, 5) / polynomial(y * y, below, 6);
    return (vf)((x > -reach) & (vi)vf_max(vf_splat(0), share));
}

INLINE vf vf_round(vf x) { return vf_select(vf_abs(x) < 0x1p23F, vf_from_int(vi_round(x)), x); }

INLINE vf vf_pow(vf x, float power) {
    enum { LARGEST_BY_SQUARING = 16 };
    const float size = fabsf(power);
    const bool is_whole = size >= 0x1p24F || (float)(int32_t)size == size;
    if (is_whole && size <= LARGEST_BY_SQUARING) {
        vf result = vf_splat(1), square = power < 0 ? 1 / x : x;
        for (int32_t left = (int32_t)size; left > 0; left /= 2, square *= square)
            if (left % 2)
                result *= square;
        return result;
    }
    const vf magnitude = vf_exp(power * vf_log(vf_abs(x)));
    if (!is_whole)
        return vf_select((x < 0) & (x > -INFINITY), vf_splat(NAN), magnitude);
    return size < 0x1p24F && (int32_t)size % 2 ? vf_with_sign_of(magnitude, x) : magnitude;
}

/* The power alone may overflow where the product does not. */
INLINE vf vf_scaled_pow(vf x, float scale, float power) {
    const vf plain = vf_pow(x, power);
    const vi overflows = vf_abs(plain) == INFINITY;
    if (!vi_mask_bits(overflows))
        return scale * plain;
    const vf size = vf_exp(power * vf_log(vf_abs(x)) + vf_log(vf_splat(fabsf(scale))));
    return vf_select(overflows, vf_with_sign_of(size, scale * plain), scale * plain);
}

#endif
