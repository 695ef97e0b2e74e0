/* Built for one narrow type, DNNB_DATA, and one group of operations. */
#include "loops/tensor.h"
#include "ukernel/derivatives.h"

enum { LOADING, ARITHMETIC, ELEMENTARY, DERIVATIVES };

/* An operand with shorter runs may be tiny. To fetch ahead of it would then mostly reach pages that
 * are not mapped, and on some CPUs each such fetch walks the page tables anew. */
enum { SHORTEST_FETCHED_RUN = 8192 };

typedef struct {
    origin base;
    bool is_narrow, is_fetched;
} view;

/* With `repeats`, the operands are `repeated` all along a run. */
typedef struct {
    view to, from, operands[MAP_OPERANDS];
    vf repeated[MAP_OPERANDS];
    float alpha, beta;
} pass;

INLINE view view_of(const task_tensor *tensor, int64_t task, int64_t thread) {
    const bool is_narrow = DNNB_DATA != DNNB_F32 && tensor->is_narrow;
    return (view){origin_of(tensor, is_narrow ? DNNB_DATA : DNNB_F32, task, thread), is_narrow,
                  true};
}

INLINE int operand_count(post_op_kind kind) {
    if (DNNB_GROUP == DERIVATIVES || kind == OP_LOAD)
        return 1;
    return (kind >= OP_ADD) + (kind >= OP_SCALE_SHIFT) + (kind == OP_NORMALIZE);
}

/* A whole quad, or one vector of `lanes` lanes. */
typedef struct {
    int vectors;
    int64_t lanes;
} extent;

#define FOR_EXTENT(v, size)                                                                        \
    UNROLL                                                                                         \
    for (int v = 0; v < (size).vectors; v++)

INLINE quad read_as(dnnb_type type, view from, int64_t at, extent size) {
    const origin base = from.base;
    quad q = {{{0}, {0}, {0}, {0}}};
    if (from.is_fetched)
        quad_prefetch(type_bytes(type) < 4 ? type : DNNB_F32, element(type, base, at),
                      size.vectors * LANES);
    FOR_EXTENT(v, size)
        q.at[v] = load(type, base, at + v * LANES, size.lanes);
    return q;
}

INLINE quad read_view(view from, int64_t at, extent size) {
    return from.is_narrow ? read_as(DNNB_DATA, from, at, size) : read_as(DNNB_F32, from, at, size);
}

INLINE void write_as(dnnb_type type, origin base, int64_t at, quad q, extent size, bool streams) {
    if (size.vectors == QUAD_VECTORS && !has_nibbles(type) && !is_minifloat(type)) {
        quad_store(type, element(type, base, at), q, QUAD, streams);
        return;
    }
    FOR_EXTENT(v, size)
        store(type, base, at + v * LANES, q.at[v], size.lanes);
}

INLINE vf compute(post_op_kind kind, vf x, vf y, vf z, vf w, float alpha, float beta) {
    if (DNNB_GROUP == DERIVATIVES)
        return gradient(kind, x, y, alpha, beta);
    switch (kind) {
    case OP_LOAD:
        return y;
    case OP_ADD_PRODUCT:
        return vf_fma(y, z, x);
    case OP_NORMALIZE:
        return vf_fma(x - y, z, w);
    default:
        return kind < OP_ADD ? unary(kind, x, alpha, beta) : binary(kind, x, y, z, alpha, beta);
    }
}

INLINE void apply(post_op_kind kind, bool repeats, const pass *p, int64_t at, int64_t operand_at,
                  extent size, bool streams) {
    quad x = {{{0}, {0}, {0}, {0}}}, operands[MAP_OPERANDS];
    if (kind != OP_LOAD)
        x = read_view(p->from, at, size);
    UNROLL
    for (int i = 0; i < MAP_OPERANDS; i++) {
        const vf same = p->repeated[i];
        operands[i] = repeats || i >= operand_count(kind)
                          ? (quad){{same, same, same, same}}
                          : read_view(p->operands[i], operand_at, size);
    }
    FOR_EXTENT(v, size)
        x.at[v] = compute(kind, x.at[v], operands[0].at[v], operands[1].at[v], operands[2].at[v],
                          p->alpha, p->beta);
    if (p->to.is_narrow)
        write_as(DNNB_DATA, p->to.base, at, x, size, streams);
    else
        write_as(DNNB_F32, p->to.base, at, x, size, streams);
}

/* The values of a cycle, from this place in it on. */
INLINE vf repeated(view from, int64_t at, int64_t cycle, int64_t place) {
    if (cycle == 1 && !from.is_narrow)
        return vf_broadcast(element(DNNB_F32, from.base, at));
    const vi values = (vi)read_view(from, at, (extent){1, cycle}).at[0];
    const int32_t last = (int32_t)cycle - 1;
    return (vf)vi_pick(values, values, (vi_lane_numbers() + (int32_t)(place & last)) & last);
}

INLINE void walk(post_op_kind kind, bool repeats, const map_args *args, int64_t task,
                 int64_t thread) {
    pass p = {.to = view_of(&args->to, task, thread),
              .from = view_of(&args->from, task, thread),
              .alpha = args->alpha,
              .beta = args->beta};
    UNROLL
    for (int i = 0; i < MAP_OPERANDS; i++) {
        p.operands[i] = view_of(&args->operands[i], task, thread);
        p.operands[i].is_fetched = args->run >= SHORTEST_FETCHED_RUN;
    }
    const int64_t *offsets = args->offsets;
    const int64_t end = args->cuts[task + 1], length = args->run, period = args->period;
    const bool may_stream = args->to.streams;
    int64_t at = args->cuts[task], place = at, run = 0;
    if (at >= length) {
        place = at % length;
        run = at / length % period;
    }
    for (; at < end; place = 0, run = run + 1 < period ? run + 1 : 0) {
        const int64_t stop = min_i64(end, at + length - place), shift = offsets[run] + place - at;
        const bool streams =
            may_stream && starts_line(p.to.is_narrow ? DNNB_DATA : DNNB_F32, p.to.base, at);
        UNROLL
        for (int i = 0; i < MAP_OPERANDS; i++)
            if (repeats && i < operand_count(kind))
                p.repeated[i] = repeated(p.operands[i], offsets[run], args->cycle, place);
        for (; at + QUAD <= stop; at += QUAD)
            apply(kind, repeats, &p, at, at + shift, (extent){QUAD_VECTORS, LANES}, streams);
        for (; at < stop; at += LANES)
            apply(kind, repeats, &p, at, at + shift, (extent){1, min_i64(LANES, stop - at)}, false);
        at = stop;
    }
    if (may_stream)
        stream_fence();
}

INLINE void run(post_op_kind kind, const map_args *args, int64_t task, int64_t thread) {
    if (DNNB_GROUP != DERIVATIVES && operand_count(kind) && args->cycle)
        walk(kind, true, args, task, thread);
    else
        walk(kind, false, args, task, thread);
}

#define CASE(kind, groups)                                                                         \
    case OP_##kind:                                                                                \
        if ((groups) >> DNNB_GROUP & 1)                                                            \
            run(OP_##kind, args, task, thread);                                                    \
        break;

void map_pass(const void *raw, int64_t task, int64_t thread) {
    enum {
        PLAIN = 1 << ARITHMETIC,
        BACKWARD = 1 << DERIVATIVES,
        LIGHT = PLAIN | BACKWARD,
        HEAVY = 1 << ELEMENTARY | BACKWARD
    };
    const map_args *args = raw;
    // clang-format off
    switch (args->kind) {
        CASE(LOAD, 1 << LOADING)
        CASE(ABS, LIGHT) CASE(CLIP, LIGHT) CASE(HARDSIGMOID, LIGHT) CASE(HARDSWISH, LIGHT)
        CASE(LINEAR, LIGHT) CASE(RELU, LIGHT) CASE(SQRT, LIGHT) CASE(SQUARE, LIGHT)
        CASE(ELU, HEAVY) CASE(EXP, HEAVY) CASE(GELU_ERF, HEAVY) CASE(GELU_TANH, HEAVY)
        CASE(LOG, HEAVY) CASE(LOGISTIC, HEAVY) CASE(MISH, HEAVY) CASE(POW, HEAVY)
        CASE(SOFT_RELU, HEAVY) CASE(SWISH, HEAVY) CASE(TANH, HEAVY)
        CASE(ROUND, PLAIN) CASE(ADD, PLAIN) CASE(SUB, PLAIN) CASE(MUL, PLAIN) CASE(DIV, PLAIN)
        CASE(MIN, PLAIN) CASE(MAX, PLAIN) CASE(EQ, PLAIN) CASE(NE, PLAIN) CASE(LT, PLAIN)
        CASE(LE, PLAIN) CASE(GT, PLAIN) CASE(GE, PLAIN) CASE(PRELU, PLAIN) CASE(SUM, PLAIN)
        CASE(SCALE_SHIFT, PLAIN) CASE(SELECT, PLAIN) CASE(ADD_PRODUCT, PLAIN) CASE(NORMALIZE, PLAIN)
        CASE(ELU_DST, BACKWARD) CASE(EXP_DST, BACKWARD) CASE(LOGISTIC_DST, BACKWARD)
        CASE(SQRT_DST, BACKWARD) CASE(TANH_DST, BACKWARD) CASE(CLIP_V2, BACKWARD)
    default:
        break;
    }
    // clang-format on
}
