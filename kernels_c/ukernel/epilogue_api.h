/* What turns sums into stored results. */
#ifndef DNNB_EPILOGUE_API_H
#define DNNB_EPILOGUE_API_H

#include "dnnbench.h"

typedef enum {
    /* Of the value, alpha and beta */
    OP_ABS,
    OP_CLIP,
    OP_ELU,
    OP_EXP,
    OP_GELU_ERF,
    OP_GELU_TANH,
    OP_HARDSIGMOID,
    OP_HARDSWISH,
    OP_LINEAR,
    OP_LOG,
    OP_LOGISTIC,
    OP_MISH,
    OP_POW,
    OP_RELU,
    OP_ROUND,
    OP_SOFT_RELU,
    OP_SQRT,
    OP_SQUARE,
    OP_SWISH,
    OP_TANH,
    /* Of the value and an operand */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_DIV,
    OP_MIN,
    OP_MAX,
    OP_EQ,
    OP_NE,
    OP_LT,
    OP_LE,
    OP_GT,
    OP_GE,
    OP_PRELU,
    OP_SUM,
    /* Of the value and two operands */
    OP_SCALE_SHIFT,
    OP_BINARIZE,
    OP_SELECT,
    /* Only a map has the rest. With the value x and the operands y, z and w: */
    OP_ADD_PRODUCT, /* x + y z */
    OP_NORMALIZE,   /* (x - y) z + w */
    OP_LOAD,        /* y */
    /* Functions whose derivative is taken from their result */
    OP_ELU_DST,
    OP_EXP_DST,
    OP_LOGISTIC_DST,
    OP_SQRT_DST,
    OP_TANH_DST,
    OP_CLIP_V2
} post_op_kind;

/* A tensor as the epilogue walks it. All offsets are bytes. Channel c of pixel p is at
 * pixels[p] + c / channel_block * block_stride, plus c % channel_block elements.
 * Without `pixels` all pixels share their values; with a channel_block of 0 all channels do. */
typedef struct {
    dnnb_buffer data;
    const int64_t *pixels;
    int64_t channel_block, block_stride;
    dnnb_type type;
} pixel_tensor;

typedef struct {
    post_op_kind kind;
    float alpha, beta;
    pixel_tensor operand, second;
} post_op;

/* The commonest chains fold into clamp(sum * scale + shift + old * sum_scale), which a tile applies
 * in registers. Float sums have no scale or shift and go to f32; integer sums go to 8 bits, and
 * their `old` is (byte ^ old_flip) - old_zero, which serves both signs. They are clamped
 * after rounding, and before it too if they `may_overflow` 32 bits. In a build with
 * DNNB_GIVES_F32 they go to f32 instead. The last vector of a tile may be partial with
 * SIMD_HAS_MASKS, and in f32 with SIMD_HAS_STORE_N. With SIMD_HAS_DOT_BF16 and a source in bf16,
 * `gives_bf16` has float sums go to bf16. */
typedef struct {
    const float *scale, *shift;
    float sum_scale, low, high;
    int32_t sums, clamps, old_flip, old_zero, lowest_byte, highest_byte, may_overflow, gives_bf16;
} short_epilogue;

/* Where a tile's results go: row r, vector v is at base + pixels[r] + vectors[v]. The last vector
 * ends `spare_lanes` early. */
typedef struct {
    char *base;
    const int64_t *pixels, *vectors;
    int64_t channel, spare_lanes;
} tile_target;

/* Sums for `pixels` pixels by `channels` channels, in rows of `width`, a multiple of the lanes. */
typedef struct {
    char *sums;
    int64_t width, first_pixel, pixels, first_channel, channels, thread;
} sum_block;

typedef struct {
    pixel_tensor dst;
    short_epilogue folded;
    dnnb_type sum_type;
    const post_op *ops;
    int64_t op_count;
    void (*finish)(const void *self, const sum_block *block);
} epilogue;

/* Applies any chain to a block, in place, and stores it. The chain is data: a new one needs no
 * build. Tiles reach this through `finish`, since it lives in a library of its own. */
void epilogue_finish(const void *self, const sum_block *block);

#endif
