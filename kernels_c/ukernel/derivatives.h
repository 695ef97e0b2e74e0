/* The gradient of each elementary function: dy times its derivative. */
#ifndef DNNB_DERIVATIVES_H
#define DNNB_DERIVATIVES_H

#include "ukernel/operations.h"

INLINE vf only_where(vi mask, vf x) { return (vf)(mask & (vi)x); }

/* Beyond this each gate is 0 or 1. Clamping to it spares products of zero and infinity. */
INLINE vf saturated(vf x) { return vf_clamp(x, vf_splat(-40), vf_splat(40)); }

/* s (1 - s) for s = logistic(t), without the cancellation near 1. */
INLINE vf logistic_slope(vf t) {
    const vf small = vf_exp_normal(-vf_abs(t)), sum = small + 1;
    return small / (sum * sum);
}

INLINE vf gelu_tanh_slope(vf x) {
    const vf t = -gelu_tanh_exponent(x);
    const vf t_slope = vf_fma(x * x, vf_splat(3 * GELU_CUBIC), vf_splat(GELU_LINEAR));
    return vf_fma(x * t_slope, logistic_slope(t), vf_logistic(t));
}

INLINE vf gelu_erf_slope(vf x) {
    const float density_at_zero = 0.39894228F;
    return vf_fma(x * density_at_zero, vf_exp_normal(-0.5F * x * x), vf_normal(x));
}

/* With n as in vf_mish, whose derivative is 2 e (e + 1). */
INLINE vf mish_slope(vf x) {
    x = vf_min(vf_splat(20), x);
    const vf e = vf_exp_normal(x), n = e * (e + 2), inverse = 1 / (n + 2);
    return vf_fma(4 * x * e * inverse, (e + 1) * inverse, n * inverse);
}

/* For the kinds that end in DST, `x` is the function's result. */
INLINE vf gradient(post_op_kind kind, vf x, vf dy, float alpha, float beta) {
    const vf line = vf_fma(x, vf_splat(alpha), vf_splat(beta));
    switch (kind) {
    case OP_ABS:
        return vf_select(x < 0, -dy, only_where(x > 0, dy));
    case OP_CLIP:
        return only_where((x > alpha) & (x <= beta), dy);
    case OP_CLIP_V2:
        return only_where((x > alpha) & (x < beta), dy);
    case OP_ELU:
        return vf_select(x > 0, dy, dy * (alpha * vf_exp_normal(vf_min(vf_splat(0), x))));
    case OP_ELU_DST:
        return vf_select(x > 0, dy, dy * (x + alpha));
    case OP_EXP:
        return dy * vf_exp(x);
    case OP_EXP_DST:
        return dy * x;
    case OP_GELU_ERF:
        return dy * gelu_erf_slope(saturated(x));
    case OP_GELU_TANH:
        return dy * gelu_tanh_slope(saturated(x));
    case OP_HARDSIGMOID:
        return only_where((line > 0) & (line < 1), dy * alpha);
    case OP_HARDSWISH:
        return vf_select(line >= 1, dy,
                         only_where(line > 0, dy * vf_fma(x, vf_splat(alpha), line)));
    case OP_LINEAR:
        return dy * alpha;
    case OP_LOG:
        return dy / x;
    case OP_LOGISTIC:
        return dy * logistic_slope(x);
    case OP_LOGISTIC_DST:
        return dy * (x * (1 - x));
    case OP_MISH:
        return dy * mish_slope(saturated(x));
    case OP_POW:
        return beta == 0 ? vf_splat(0) : dy * vf_scaled_pow(x, alpha * beta, beta - 1);
    case OP_RELU:
        return vf_select(x > 0, dy, dy * alpha);
    case OP_SOFT_RELU:
        return dy * vf_logistic(alpha * x);
    case OP_SQRT:
        return dy / (2 * vf_sqrt(x));
    case OP_SQRT_DST:
        return 0.5F * dy / x;
    case OP_SQUARE:
        return dy * (2 * x);
    case OP_SWISH:
        x = saturated(alpha * x);
        return dy * vf_fma(x, logistic_slope(x), vf_logistic(x));
    case OP_TANH:
        return dy * (4 * logistic_slope(2 * x));
    default:
        return dy * vf_fma(-x, x, vf_splat(1));
    }
}

#endif
