/* The general epilogue. It makes one pass over a block for each post-op, so the choice of operation
 * is paid for once per block, which stays in the first-level cache meanwhile. */
#include "simd/convert.h"
#include "ukernel/operations.h"

enum { SUM_BYTES = 4, ROWS_AT_ONCE = 32 };

/* A column is one vector's width of a block's rows. */
typedef struct {
    char *sums;
    int64_t row_bytes, first_pixel, rows, channel, lanes, thread;
} column;

/* How many of a column's channels, from `skipped` on, are adjacent in the tensor. */
INLINE int64_t adjacent_lanes(const pixel_tensor *tensor, const column *c, int64_t skipped) {
    const int64_t block = tensor->channel_block;
    return min_i64(c->lanes - skipped, block - (c->channel + skipped) % block);
}

INLINE char *channel_start(const pixel_tensor *tensor, int64_t channel, int64_t thread) {
    const int64_t block = tensor->channel_block;
    return buffer_of(tensor->data, thread) + channel / block * tensor->block_stride +
           channel % block * type_bytes(tensor->type);
}

INLINE void fetch_as(dnnb_type type, const pixel_tensor *tensor, const column *c, float *values) {
    static const int64_t only_pixel = 0;
    const int64_t *pixels = tensor->pixels ? tensor->pixels + c->first_pixel : &only_pixel;
    const int64_t rows = tensor->pixels ? c->rows : 1;
    if (tensor->channel_block == 0) {
        const char *from = buffer_of(tensor->data, c->thread);
        for (int64_t row = 0; row < rows; row++)
            vf_store(values + row * LANES, vf_broadcast_as(type, from + pixels[row]));
        return;
    }
    for (int64_t done = 0, lanes; done < c->lanes; done += lanes) {
        const char *from = channel_start(tensor, c->channel + done, c->thread);
        lanes = adjacent_lanes(tensor, c, done);
        for (int64_t row = 0; row < rows; row++) {
            const vf v = vf_load_as(type, from + pixels[row], lanes);
            store_narrowed(DNNB_F32, values + row * LANES + done, (vi)v, done ? lanes : LANES);
        }
    }
}

/* Reads a column of an operand as f32, and returns the distance between its rows in `values`. */
static int64_t fetch(const pixel_tensor *tensor, const column *c, float *values) {
    switch (tensor->type) {
    case DNNB_F32:
        fetch_as(DNNB_F32, tensor, c, values);
        break;
    case DNNB_BF16:
        fetch_as(DNNB_BF16, tensor, c, values);
        break;
    default:
        fetch_as(tensor->type, tensor, c, values);
    }
    return tensor->pixels ? LANES : 0;
}

INLINE void apply_as(post_op_kind kind, const post_op *op, const column *c) {
    const float alpha = op->alpha, beta = op->beta;
    const int64_t rows = c->rows, row_bytes = c->row_bytes;
    char *at = c->sums;
    if (kind < OP_ADD) {
        for (int64_t row = 0; row < rows; row++, at += row_bytes)
            vf_store(at, unary(kind, vf_load(at), alpha, beta));
        return;
    }
    _Alignas(VEC_BYTES) float first[ROWS_AT_ONCE * LANES], second[ROWS_AT_ONCE * LANES];
    const bool has_second = kind >= OP_SCALE_SHIFT;
    const int64_t first_step = fetch(&op->operand, c, first);
    const int64_t second_step = has_second ? fetch(&op->second, c, second) : 0;
    for (int64_t row = 0; row < rows; row++, at += row_bytes) {
        const vf y = vf_load(first + row * first_step);
        const vf z = has_second ? vf_load(second + row * second_step) : y;
        vf_store(at, binary(kind, vf_load(at), y, z, alpha, beta));
    }
}

static void apply(const post_op *op, const column *c) {
#define CASE(kind)                                                                                 \
    case kind:                                                                                     \
        apply_as(kind, op, c);                                                                     \
        break;
    // clang-format off
    switch (op->kind) {
        CASE(OP_ABS) CASE(OP_CLIP) CASE(OP_ELU) CASE(OP_EXP) CASE(OP_GELU_ERF) CASE(OP_GELU_TANH)
        CASE(OP_HARDSIGMOID) CASE(OP_HARDSWISH) CASE(OP_LINEAR) CASE(OP_LOG) CASE(OP_LOGISTIC)
        CASE(OP_MISH) CASE(OP_POW) CASE(OP_RELU) CASE(OP_ROUND) CASE(OP_SOFT_RELU) CASE(OP_SQRT)
        CASE(OP_SQUARE) CASE(OP_SWISH) CASE(OP_TANH) CASE(OP_ADD) CASE(OP_SUB) CASE(OP_MUL)
        CASE(OP_DIV) CASE(OP_MIN) CASE(OP_MAX) CASE(OP_EQ) CASE(OP_NE) CASE(OP_LT) CASE(OP_LE)
        CASE(OP_GT) CASE(OP_GE) CASE(OP_PRELU) CASE(OP_SUM) CASE(OP_SCALE_SHIFT) CASE(OP_SELECT)
        CASE(OP_BINARIZE)
    default:
        break;
    }
    // clang-format on
#undef CASE
}

INLINE void store_as(dnnb_type type, const pixel_tensor *dst, const column *c) {
    const int64_t *pixels = dst->pixels + c->first_pixel;
    const int64_t rows = c->rows, row_bytes = c->row_bytes;
    for (int64_t done = 0, lanes; done < c->lanes; done += lanes) {
        char *to = channel_start(dst, c->channel + done, c->thread);
        const char *from = c->sums + done * SUM_BYTES;
        lanes = adjacent_lanes(dst, c, done);
        for (int64_t row = 0; row < rows; row++, from += row_bytes)
            vf_store_as(type, to + pixels[row], vf_load_as(DNNB_F32, from, done ? lanes : LANES),
                        lanes);
    }
}

static void store(dnnb_type type, const pixel_tensor *dst, const column *c) {
    switch (type) {
    case DNNB_F32:
        store_as(DNNB_F32, dst, c);
        break;
    case DNNB_BF16:
        store_as(DNNB_BF16, dst, c);
        break;
    case DNNB_U8:
        store_as(DNNB_U8, dst, c);
        break;
    default:
        store_as(type, dst, c);
    }
}

static void finish_column(const epilogue *self, const column *c) {
    /* Integer sums above 2^24 would not survive f32, so their bits are moved as they are. */
    if (self->sum_type == self->dst.type && self->op_count == 0) {
        store(DNNB_F32, &self->dst, c);
        return;
    }
    if (self->sum_type == DNNB_S32)
        for (int64_t row = 0; row < c->rows; row++) {
            char *at = c->sums + row * c->row_bytes;
            vf_store(at, vf_from_int(vi_load(at)));
        }
    for (int64_t i = 0; i < self->op_count; i++)
        apply(&self->ops[i], c);
    store(self->dst.type, &self->dst, c);
}

void epilogue_finish(const void *self, const sum_block *block) {
    const int64_t row_bytes = block->width * SUM_BYTES;
    for (int64_t row = 0; row < block->pixels; row += ROWS_AT_ONCE)
        for (int64_t lane = 0; lane < block->channels; lane += LANES) {
            const column c = {
                .sums = block->sums + row * row_bytes + lane * SUM_BYTES,
                .row_bytes = row_bytes,
                .first_pixel = block->first_pixel + row,
                .rows = min_i64(ROWS_AT_ONCE, block->pixels - row),
                .channel = block->first_channel + lane,
                .lanes = min_i64(LANES, block->channels - lane),
                .thread = block->thread,
            };
            finish_column(self, &c);
        }
}
