/* What each post-op does to a vector. The epilogue and the map share these. */
#ifndef DNNB_OPERATIONS_H
#define DNNB_OPERATIONS_H

#include "ukernel/eltwise.h"
#include "ukernel/epilogue_api.h"

INLINE vf hard_sigmoid(vf x, float alpha, float beta) {
    return vf_clamp(vf_fma(x, vf_splat(alpha), vf_splat(beta)), vf_splat(0), vf_splat(1));
}

INLINE vf unary(post_op_kind kind, vf x, float alpha, float beta) {
    switch (kind) {
    case OP_ABS:
        return vf_abs(x);
    case OP_CLIP:
        return vf_clamp(x, vf_splat(alpha), vf_splat(beta));
    case OP_ELU:
        return vf_select(x > 0, x, alpha * vf_expm1(vf_min(vf_splat(0), x)));
    case OP_EXP:
        return vf_exp(x);
    case OP_GELU_ERF:
        return x * vf_normal(x);
    case OP_GELU_TANH:
        return vf_gated(x, gelu_tanh_exponent(x));
    case OP_HARDSIGMOID:
        return hard_sigmoid(x, alpha, beta);
    case OP_HARDSWISH:
        return x * hard_sigmoid(x, alpha, beta);
    case OP_LINEAR:
        return vf_fma(x, vf_splat(alpha), vf_splat(beta));
    case OP_LOG:
        return vf_log(x);
    case OP_LOGISTIC:
        return vf_logistic(x);
    case OP_MISH:
        return vf_mish(x);
    case OP_POW:
        return vf_scaled_pow(x, alpha, beta);
    case OP_RELU:
        return alpha == 0 ? vf_max(vf_splat(0), x) : vf_select(x > 0, x, alpha * x);
    case OP_ROUND:
        return vf_round(x);
    case OP_SOFT_RELU:
        return vf_soft_relu(x, alpha);
    case OP_SQRT:
        return vf_sqrt(x);
    case OP_SQUARE:
        return x * x;
    case OP_SWISH:
        return vf_gated(x, -alpha * x);
    default:
        return vf_tanh(x);
    }
}

INLINE vf one_if(vi mask) { return (vf)(mask & (vi)vf_splat(1)); }

INLINE vf binary(post_op_kind kind, vf x, vf y, vf z, float alpha, float beta) {
    switch (kind) {
    case OP_ADD:
        return x + y;
    case OP_SUB:
        return x - y;
    case OP_MUL:
        return x * y;
    case OP_DIV:
        return x / y;
    case OP_MIN:
        return vf_min(y, x);
    case OP_MAX:
        return vf_max(y, x);
    case OP_EQ:
        return one_if(x == y);
    case OP_NE:
        return one_if(x != y);
    case OP_LT:
        return one_if(x < y);
    case OP_LE:
        return one_if(x <= y);
    case OP_GT:
        return one_if(x > y);
    case OP_GE:
        return one_if(x >= y);
    case OP_PRELU:
        return vf_select(x > 0, x, x * y);
    case OP_SUM:
        return vf_fma(y - beta, vf_splat(alpha), x);
    case OP_SCALE_SHIFT:
        return vf_fma(x, y, z);
    case OP_BINARIZE:
        return vf_select((x > y) == (z > 0), vf_splat(1), vf_splat(-1));
    default:
        return vf_select(z != 0, x, y);
    }
}

#endif
