#include "loops/moments.h"

NOINLINE vf raised(vf x, float power) { return vf_pow(vf_abs(x), power); }

INLINE post_op_kind join_of(reduce_kind kind) {
    return kind == REDUCE_MAX   ? OP_MAX
           : kind == REDUCE_MIN ? OP_MIN
           : kind == REDUCE_MUL ? OP_MUL
                                : OP_ADD;
}

INLINE float neutral_of(reduce_kind kind) {
    return kind == REDUCE_MAX ? -INFINITY : kind == REDUCE_MIN ? INFINITY : kind == REDUCE_MUL;
}

INLINE void add_term(reduce_kind kind, quad *sums, const reduce_args *args, spot p) {
    vf x = source_at(args->src, p);
    fetch_ahead(args->src, p, args->lines.ahead);
    if (neutral_of(kind) != 0)
        x = or_neutral(x, p, neutral_of(kind));
    x = kind == REDUCE_ABS ? vf_abs(x) : kind == REDUCE_POWERS ? raised(x, args->power) : x;
    sums->at[p.v] = kind == REDUCE_SQUARES ? vf_fma(x, x, sums->at[p.v])
                                           : joined(join_of(kind), sums->at[p.v], x);
}

INLINE void add_gradients(quad sums[2], const quad *mean, const reduce_args *args, spot p) {
    const vf dy = source_at(args->diff_dst, p);
    const vf centred = or_neutral(source_at(args->src, p) - result_for(mean, p), p, 0);
    fetch_ahead(args->src, p, args->lines.ahead);
    fetch_ahead(args->diff_dst, p, args->lines.ahead);
    sums[0].at[p.v] += dy;
    sums[1].at[p.v] = vf_fma(dy, centred, sums[1].at[p.v]);
}

INLINE void reduce_span(reduce_kind kind, const reduce_args *args, span s, origin to, int64_t first,
                        float inverse_count) {
    const int64_t plane = args->lines.parts * args->lines.results;
    if (kind == REDUCE_MOMENTS) {
        const moments m = moments_of(args->src, s, inverse_count, args->lines.ahead);
        store_results(to, first, s, m.pivot);
        store_results(to, first + plane, s, m.sum);
        store_results(to, first + 2 * plane, s, m.squares);
    } else if (kind == REDUCE_GRADIENTS) {
        const quad mean = load_results(args->means, s);
        quad sums[2] = {quad_of(0), quad_of(0)};
        WALK(s, add_gradients, sums, &mean, args)
        store_results(to, first, s, across(OP_ADD, sums[0]));
        store_results(to, first + plane, s, across(OP_ADD, sums[1]));
    } else {
        quad sums = quad_of(neutral_of(kind));
        WALK(s, add_term, kind, &sums, args)
        store_results(to, first, s, across(join_of(kind), sums));
    }
}

INLINE void reduce_task(reduce_kind kind, const reduce_args *shared, int64_t task, int64_t thread) {
    const reduce_args args = *shared;
    const lines_task *own = &args.lines.tasks[task];
    const origin to = origin_of(&args.to, DNNB_F32, task, thread);
    const int64_t terms =
        (own->end_segment - own->first_segment) * (DNNB_ROWS ? own->end - own->first : 1);
    const int64_t first = own->part * args.lines.results;
    span spans[MOST_SPANS];
    span_walk walk = spans_of(&args.lines, task);
    for (int count; (count = next_spans(&walk, spans));)
        for (int i = 0; i < count; i++)
            reduce_span(kind, &args, spans[i], to, first, 1 / (float)terms);
}

#define CASE(kind)                                                                                 \
    case REDUCE_##kind:                                                                            \
        if ((REDUCE_##kind >= REDUCE_MOMENTS) == DNNB_NORMALIZES)                                  \
            reduce_task(REDUCE_##kind, args, task, thread);                                        \
        break;

void reduce_lines(const void *args, int64_t task, int64_t thread) {
    // clang-format off
    switch (((const reduce_args *)args)->kind) {
        CASE(MAX) CASE(MIN) CASE(SUM) CASE(MUL) CASE(ABS) CASE(SQUARES) CASE(POWERS) CASE(MOMENTS)
        CASE(GRADIENTS)
    }
    // clang-format on
}
