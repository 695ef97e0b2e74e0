#include <float.h>

#include "loops/lines.h"
#include "softmax/softmax_api.h"

INLINE origin work_of(const softmax_args *args, span s, int index, int64_t thread) {
    const int64_t first = args->span_work ? index * args->span_work : s.start;
    return (origin)element(DNNB_F32, (origin)buffer_of(args->work, thread), first);
}

INLINE int64_t work_lanes(const softmax_args *args, spot p) {
    return DNNB_ROWS && !args->span_work ? p.lanes : LANES;
}

/* Columns are copied as they are read, since their lines may compete for a few sets of the cache.
 */
INLINE void find_largest(quad *largest, const softmax_args *args, origin work, spot p) {
    const vf x = source_at(args->src, p);
    if (!DNNB_ROWS)
        store(DNNB_F32, work, p.packed, x, LANES);
    largest->at[p.v] = vf_max(or_neutral(x, p, -INFINITY), largest->at[p.v]);
}

INLINE void exponentiate(quad *sum, const quad *largest, const softmax_args *args, origin work,
                         spot p) {
    const vf x = DNNB_ROWS ? source_at(args->src, p) : load(DNNB_F32, work, p.packed, LANES);
    const vf shifted = x - result_for(largest, p), e = vf_exp_normal(shifted);
    fetch_ahead(args->src, p, args->lines.ahead);
    store(DNNB_F32, work, p.packed, DNNB_LOG ? shifted : e, work_lanes(args, p));
    sum->at[p.v] += or_neutral(e, p, 0);
}

INLINE void normalize(const softmax_args *args, const quad *factor, origin work, origin to,
                      spot p) {
    const vf x = load(DNNB_F32, work, p.packed, work_lanes(args, p));
    const vf y = DNNB_LOG ? x + result_for(factor, p) : x * result_for(factor, p);
    store_result(DNNB_RESULT, to, p.at, y, p.lanes, args->to.streams);
}

/* `lag` is how far the maximum behind the work lies under that of the whole row. */
INLINE vf factor_of(const softmax_args *args, vf sum, vf lag, bool lags) {
    if (DNNB_LOG)
        return lag - vf_log(sum);
    const vf factor = (lags ? vf_exp_normal(lag) : vf_splat(1)) / sum;
    return args->zeroes_empty_rows ? vf_select(sum == 0, sum, factor) : factor;
}

INLINE void finish(const softmax_args *args, span s, quad factor, origin work, origin to) {
    WALK(s, normalize, args, &factor, work, to)
}

void softmax_forward(const void *raw, int64_t task, int64_t thread) {
    const softmax_args args = *(const softmax_args *)raw;
    const origin to = origin_of(&args.to, DNNB_RESULT, task, thread);
    quad results[MOST_SPANS];
    for (batch b = batches_of(&args.lines, task); next_batch(&b);) {
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            const origin work = work_of(&args, s, i, thread);
            /* A finite start makes zeros, and not NaN, of a part that is all masked. */
            quad largest = quad_of(-FLT_MAX);
            WALK(s, find_largest, &largest, &args, work)
            largest = across(OP_MAX, largest);
            FOR_RESULTS(v)
                results[i].at[v] = largest.at[v];
        }
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            const origin work = work_of(&args, s, i, thread);
            const quad largest = results[i];
            quad sum = quad_of(0);
            WALK(s, exponentiate, &sum, &largest, &args, work)
            sum = across(OP_ADD, sum);
            if (DNNB_ROWS && args.statistics) {
                float *own = args.statistics + 2 * (s.result * args.lines.parts + b.task.part);
                own[0] = largest.at[0][0];
                own[1] = sum.at[0][0];
            }
            FOR_RESULTS(v)
                results[i].at[v] = factor_of(&args, sum.at[v], vf_splat(0), false);
        }
        for (int i = 0; i < b.count && !args.statistics; i++)
            finish(&args, span_of(&b, i), results[i], work_of(&args, span_of(&b, i), i, thread),
                   to);
    }
    if (args.to.streams)
        stream_fence();
}

#if DNNB_ROWS
void softmax_merge(const void *raw, int64_t task, int64_t thread) {
    const softmax_args *args = raw;
    const int64_t parts = args->lines.parts;
    for (batch b = batches_of(&args->lines, task); next_batch(&b);)
        for (int i = 0; i < b.count; i++) {
            const float *all = args->statistics + 2 * span_of(&b, i).result * parts;
            vf largest = vf_splat(-FLT_MAX), sum = vf_splat(0);
            for (int64_t part = 0; part < parts; part++)
                largest = vf_max(vf_splat(all[2 * part]), largest);
            for (int64_t part = 0; part < parts; part++)
                sum += all[2 * part + 1] * vf_exp_normal(all[2 * part] - largest);
            const vf factor = factor_of(args, sum, all[2 * b.task.part] - largest, true);
            finish(args, span_of(&b, i), quad_of(factor[0]),
                   work_of(args, span_of(&b, i), i, thread),
                   origin_of(&args->to, DNNB_RESULT, task, thread));
        }
    if (args->to.streams)
        stream_fence();
}
#endif
