#include "loops/moments.h"

/* Of the segments that wide columns take together: short ones by their elements. */
enum { FEWEST_AT_ONCE = 12, ELEMENTS_AT_ONCE = 4096 };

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
    fetch_columns(args->src, p, args->lines.ahead);
    if (neutral_of(kind) != 0)
        x = or_neutral(x, p, neutral_of(kind));
    x = kind == REDUCE_ABS ? vf_abs(x) : kind == REDUCE_POWERS ? raised(x, args->power) : x;
    sums->at[p.v] = kind == REDUCE_SQUARES ? vf_fma(x, x, sums->at[p.v])
                                           : joined(join_of(kind), sums->at[p.v], x);
}

INLINE void add_gradients(quad sums[2], const quad *mean, const reduce_args *args, spot p) {
    const vf dy = source_at(args->diff_dst, p);
    const vf centred = or_neutral(source_at(args->src, p) - result_for(mean, p), p, 0);
    fetch_columns(args->src, p, args->lines.ahead);
    fetch_columns(args->diff_dst, p, args->lines.ahead);
    sums[0].at[p.v] += dy;
    sums[1].at[p.v] = vf_fma(dy, centred, sums[1].at[p.v]);
}

/* Where a task's statistics go. `resumes` says that they hold the sums of earlier segments. */
typedef struct {
    origin to;
    int64_t first, plane;
    bool resumes;
} sums_place;

INLINE quad begun(sums_place place, int statistic, span s, float neutral) {
    if (DNNB_ROWS || !place.resumes)
        return quad_of(neutral);
    const char *from =
        element(DNNB_F32, place.to, place.first + statistic * place.plane + s.result);
    return quad_load(DNNB_F32, from, s.width);
}

INLINE void keep(sums_place place, int statistic, span s, quad sums) {
    store_results(place.to, place.first + statistic * place.plane, s, sums);
}

/* The last vector of each segment has `lanes`. */
INLINE void add_turn(reduce_kind kind, quad *sums, const reduce_args *args, span s, int64_t first,
                     int segments, int vectors, int64_t lanes) {
    FOR_QUAD(v, segments * vectors * LANES) {
        const int64_t at = segment_start(s, first + v / vectors) + v % vectors * LANES;
        add_term(kind, sums, args, (spot){v, at, 0, v % vectors + 1 < vectors ? LANES : lanes});
    }
}

/* Columns of one or two `vectors` would wait for their own sums, so segments take turns in the
 * quad. */
INLINE quad reduce_narrow(reduce_kind kind, const reduce_args *args, span s, sums_place place,
                          int vectors) {
    const int together = QUAD_VECTORS / vectors;
    const int64_t lanes = s.width - (vectors - 1) * LANES;
    const quad earlier = begun(place, 0, s, neutral_of(kind));
    quad sums = quad_of(neutral_of(kind));
    FOR_QUAD(v, vectors * LANES)
        sums.at[v] = earlier.at[v];
    int64_t first = 0;
    if (lanes == LANES)
        for (; first + together <= s.segment_count; first += together)
            add_turn(kind, &sums, args, s, first, together, vectors, LANES);
    else
        for (; first + together <= s.segment_count; first += together)
            add_turn(kind, &sums, args, s, first, together, vectors, lanes & (LANES - 1));
    for (; first < s.segment_count; first++)
        add_turn(kind, &sums, args, s, first, 1, vectors, lanes);
    FOR_QUAD(v, QUAD)
        if (v >= vectors)
            sums.at[v % vectors] = joined(join_of(kind), sums.at[v % vectors], sums.at[v]);
    return sums;
}

/* `whole` has all the task's segments, if `s` has the last of them, and otherwise none. */
INLINE void reduce_span(reduce_kind kind, const reduce_args *args, span s, span whole,
                        sums_place place) {
    if (kind == REDUCE_MOMENTS) {
        moments m = {quad_of(0), begun(place, 1, s, 0), begun(place, 2, s, 0)};
        m = with_moments(m, false, args->src, s, args->lines.ahead);
        m = whole.segment_count ? without_cancellation(m, args->src, whole) : m;
        keep(place, 0, s, m.pivot);
        keep(place, 1, s, m.sum);
        keep(place, 2, s, m.squares);
    } else if (kind == REDUCE_GRADIENTS) {
        const quad mean = load_results(args->means, s);
        quad sums[2] = {begun(place, 0, s, 0), begun(place, 1, s, 0)};
        WALK(s, add_gradients, sums, &mean, args)
        keep(place, 0, s, across(OP_ADD, sums[0]));
        keep(place, 1, s, across(OP_ADD, sums[1]));
    } else if (!DNNB_ROWS && s.width <= LANES) {
        keep(place, 0, s, reduce_narrow(kind, args, s, place, 1));
    } else if (!DNNB_ROWS && s.width <= 2 * LANES) {
        keep(place, 0, s, reduce_narrow(kind, args, s, place, 2));
    } else {
        quad sums = begun(place, 0, s, neutral_of(kind));
        WALK(s, add_term, kind, &sums, args)
        keep(place, 0, s, across(join_of(kind), sums));
    }
}

INLINE span with_segments(span s, const int64_t *segments, int64_t count) {
    return (span){segments, count, s.start, s.width, s.result};
}

/* Wide columns take a few segments at a time, all along their length, so that memory is read in
 * order. */
INLINE void reduce_columns(reduce_kind kind, const reduce_args *args, span whole, int64_t columns,
                           sums_place place) {
    const int64_t all = whole.segment_count, end = whole.start + (columns & -QUAD);
    const int64_t most = max_i64(FEWEST_AT_ONCE, ELEMENTS_AT_ONCE / columns);
    const int64_t blocks = columns > QUAD ? (all + most - 1) / most : 1;
    for (int64_t block = 0, done = 0; block < blocks; block++, place.resumes = true) {
        const int64_t count = (all - done) / (blocks - block);
        span s = {whole.segments + done, count, whole.start, QUAD, whole.result};
        done += count;
        const int64_t finished = done == all ? all : 0;
        for (; s.start < end; s.start += QUAD, s.result += QUAD)
            reduce_span(kind, args, s, with_segments(s, whole.segments, finished), place);
        s.width = columns & (QUAD - 1);
        if (s.width)
            reduce_span(kind, args, s, with_segments(s, whole.segments, finished), place);
    }
}

INLINE void reduce_task(reduce_kind kind, const reduce_args *shared, int64_t task, int64_t thread) {
    const reduce_args args = *shared;
    const lines_task *own = &args.lines.tasks[task];
    const sums_place place = {origin_of(&args.to, DNNB_F32, task, thread),
                              own->part * args.lines.results, args.lines.parts * args.lines.results,
                              false};
    for (batch b = batches_of(&args.lines, task); next_batch(&b); b.column = own->end)
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            if (DNNB_ROWS)
                reduce_span(kind, &args, s, s, place);
            else
                reduce_columns(kind, &args, s, own->end - own->first, place);
        }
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
