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

/* Elements `first` to `end`, of a task that a thread runs. */
typedef struct {
    int64_t first, end, task, thread;
} stretch;

INLINE void walk(post_op_kind kind, bool repeats, const map_args *args, stretch s) {
    const int64_t task = s.task, thread = s.thread;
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
    const int64_t end = s.end, length = args->run, period = args->period;
    const bool may_stream = args->to.streams;
    int64_t at = s.first, place = at, run = 0;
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

INLINE void run(post_op_kind kind, const map_args *args, stretch s) {
    if (DNNB_GROUP != DERIVATIVES && operand_count(kind) && args->cycle)
        walk(kind, true, args, s);
    else
        walk(kind, false, args, s);
}

#define CASE(kind, groups)                                                                         \
    case OP_##kind:                                                                                \
        if ((groups) >> DNNB_GROUP & 1)                                                            \
            run(OP_##kind, args, s);                                                               \
        break;

NOINLINE void map_stretch(const map_args *args, int64_t first, int64_t end, int64_t task,
                          int64_t thread) {
    const stretch s = {first, end, task, thread};
    enum {
        PLAIN = 1 << ARITHMETIC,
        BACKWARD = 1 << DERIVATIVES,
        LIGHT = PLAIN | BACKWARD,
        HEAVY = 1 << ELEMENTARY | BACKWARD
    };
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

/* A cycle that does not divide a vector is written out LANES times, which makes whole vectors. */
NOINLINE void map_written_out(const map_args *args, int64_t task, int64_t thread) {
    _Alignas(VEC_BYTES) float written[MAP_OPERANDS][MAP_LONGEST_CYCLE * LANES];
    const int64_t cycle = args->cycle, end = args->cuts[task + 1], start = 0;
    map_args own = *args;
    own.offsets = &start;
    own.run = cycle * LANES;
    own.period = 1;
    own.cycle = 0;
    for (int64_t first = args->cuts[task], stop; first < end; first = stop) {
        const int64_t run = first / args->run, offset = args->offsets[run % args->period];
        for (int i = 0; i < operand_count(args->kind); i++) {
            view from = view_of(&args->operands[i], task, thread);
            from.is_fetched = false;
            for (int64_t at = 0; at < cycle; at += LANES) {
                const int64_t lanes = min_i64(LANES, cycle - at);
                const vf values = read_view(from, offset + at, (extent){1, lanes}).at[0];
                for (int64_t copy = 0; copy < LANES; copy++)
                    vf_store_as(DNNB_F32, written[i] + copy * cycle + at, values, lanes);
            }
            own.operands[i] = (task_tensor){.data = {.base = (char *)written[i]}};
        }
        stop = min_i64(end, (run + 1) * args->run);
        map_stretch(&own, first, stop, task, thread);
    }
}

void map_pass(const void *raw, int64_t task, int64_t thread) {
    const map_args *args = raw;
    if (args->cycle > LANES || args->cycle & (args->cycle - 1))
        map_written_out(args, task, thread);
    else
        map_stretch(args, args->cuts[task], args->cuts[task + 1], task, thread);
}
