#include "doubles/doubles_api.h"
#include "doubles/vectors.h"

static const double GELU_FACTOR = 1.5957691216057308, GELU_CUBE = 0.044715;
static const double DENSITY_AT_ZERO = 0.3989422804014327;

INLINE vd logistic(vd x) { return 1 / (1 + vd_exp(-x)); }

INLINE vd hyperbolic_tangent(vd x) { return 1 - 2 / (1 + vd_exp(2 * x)); }

INLINE vd soft_plus(vd x) { return vd_where(x > 0, x) + vd_log(1 + vd_exp(-vd_abs(x))); }

INLINE vd gelu_argument(vd x) { return GELU_FACTOR * (x + GELU_CUBE * x * x * x); }

INLINE vd normal_distribution(vd x) {
    for (int i = 0; i < DOUBLE_LANES; i++)
        x[i] = erfc(-x[i] * ROOT_OF_HALF) / 2;
    return x;
}

INLINE vd power(vd x, double exponent) {
    for (int i = 0; i < DOUBLE_LANES; i++)
        x[i] = pow(x[i], exponent);
    return x;
}

INLINE vd root(vd x) {
    for (int i = 0; i < DOUBLE_LANES; i++)
        x[i] = sqrt(x[i]);
    return x;
}

INLINE vd nearest(vd x) {
    const vd size = vd_abs(x), whole = vd_select(size < 0x1p52, size + 0x1p52 - 0x1p52, size);
    return vd_select(x < 0, -whole, whole);
}

INLINE vd function(post_op_kind kind, vd x, double alpha, double beta) {
    switch (kind) {
    case OP_ABS:
        return vd_abs(x);
    case OP_CLIP:
        return vd_clamp(x, alpha, beta);
    case OP_ELU:
        return vd_select(x > 0, x, alpha * (vd_exp(x) - 1));
    case OP_EXP:
        return vd_exp(x);
    case OP_GELU_ERF:
        return x * normal_distribution(x);
    case OP_GELU_TANH:
        return x * logistic(gelu_argument(x));
    case OP_HARDSIGMOID:
        return vd_clamp(alpha * x + beta, 0, 1);
    case OP_HARDSWISH:
        return x * vd_clamp(alpha * x + beta, 0, 1);
    case OP_LOG:
        return vd_log(x);
    case OP_LOGISTIC:
        return logistic(x);
    case OP_MISH:
        return x * hyperbolic_tangent(soft_plus(x));
    case OP_POW:
        return alpha * power(x, beta);
    case OP_RELU:
        return alpha == 0 ? vd_clamp(x, 0, INFINITY) : vd_select(x > 0, x, alpha * x);
    case OP_ROUND:
        return nearest(x);
    case OP_SOFT_RELU:
        return soft_plus(alpha * x) / alpha;
    case OP_SQRT:
        return root(x);
    case OP_SQUARE:
        return x * x;
    case OP_SWISH:
        return x * logistic(alpha * x);
    case OP_TANH:
        return hyperbolic_tangent(x);
    default:
        return alpha * x + beta;
    }
}

/* Of x logistic(t), where t has the derivative t_slope. */
INLINE vd gate_slope(vd x, vd t, vd t_slope) {
    return logistic(t) * (1 + x * t_slope * logistic(-t));
}

INLINE vd mish_slope(vd x) {
    const vd t = hyperbolic_tangent(soft_plus(x));
    return t + x * (1 - t * t) * logistic(x);
}

/* For the kinds that end in DST, `x` is the function's result. */
INLINE vd slope(post_op_kind kind, vd x, double alpha, double beta) {
    const vd one = vd_splat(1), line = alpha * x + beta;
    switch (kind) {
    case OP_ABS:
        return vd_where(x > 0, one) - vd_where(x < 0, one);
    case OP_CLIP:
        return vd_where((x > alpha) & (x <= beta), one);
    case OP_CLIP_V2:
        return vd_where((x > alpha) & (x < beta), one);
    case OP_ELU:
        return vd_select(x > 0, one, alpha * vd_exp(x));
    case OP_ELU_DST:
        return vd_select(x > 0, one, x + alpha);
    case OP_EXP:
        return vd_exp(x);
    case OP_EXP_DST:
        return x;
    case OP_GELU_ERF:
        return normal_distribution(x) + x * DENSITY_AT_ZERO * vd_exp(-0.5 * x * x);
    case OP_GELU_TANH:
        return gate_slope(x, gelu_argument(x), GELU_FACTOR * (1 + 3 * GELU_CUBE * x * x));
    case OP_HARDSIGMOID:
        return vd_where((line > 0) & (line < 1), vd_splat(alpha));
    case OP_HARDSWISH:
        return vd_select(line >= 1, one, vd_where(line > 0, line + alpha * x));
    case OP_LOG:
        return 1 / x;
    case OP_LOGISTIC:
        return logistic(x) * logistic(-x);
    case OP_LOGISTIC_DST:
        return x * (1 - x);
    case OP_MISH:
        return mish_slope(x);
    case OP_POW:
        return beta == 0 ? vd_splat(0) : alpha * beta * power(x, beta - 1);
    case OP_RELU:
        return vd_select(x > 0, one, vd_splat(alpha));
    case OP_SOFT_RELU:
        return logistic(alpha * x);
    case OP_SQRT:
        return 0.5 / root(x);
    case OP_SQRT_DST:
        return 0.5 / x;
    case OP_SQUARE:
        return 2 * x;
    case OP_SWISH:
        return gate_slope(x, alpha * x, vd_splat(alpha));
    case OP_TANH:
        return 4 * logistic(2 * x) * logistic(-2 * x);
    case OP_TANH_DST:
        return 1 - x * x;
    default:
        return vd_splat(alpha);
    }
}

void doubles_eltwise(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const doubles_eltwise_args args = *(const doubles_eltwise_args *)raw;
    for (int64_t at = args.cuts[task], end = args.cuts[task + 1]; at < end; at += DOUBLE_LANES) {
        const vd x = vd_load(args.src + at, end - at, 1);
        const vd result = args.diff_dst ? vd_load(args.diff_dst + at, end - at, 0) *
                                              slope(args.kind, x, args.alpha, args.beta)
                                        : function(args.kind, x, args.alpha, args.beta);
        vd_store(args.result + at, result, end - at);
    }
}
