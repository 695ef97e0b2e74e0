#include "loops/lines.h"
#include "softmax/softmax_api.h"

INLINE void add_up(quad *sum, const softmax_args *args, spot p) {
    const vf dy = source_at(args->diff_dst, p), so_far = sum->at[p.v];
    sum->at[p.v] = DNNB_LOG ? so_far + dy : vf_fma(dy, source_at(args->src, p), so_far);
}

INLINE void differentiate(const quad *sum, const softmax_args *args, origin to, spot p) {
    const vf y = source_at(args->src, p), dy = source_at(args->diff_dst, p);
    const vf dx =
        DNNB_LOG ? vf_fma(-vf_exp(y), result_for(sum, p), dy) : y * (dy - result_for(sum, p));
    fetch_ahead(args->src, p, args->lines.ahead);
    fetch_ahead(args->diff_dst, p, args->lines.ahead);
    store_result(DNNB_RESULT, to, p.at, dx, p.lanes, args->to.streams);
}

void softmax_backward(const void *raw, int64_t task, int64_t thread) {
    const softmax_args args = *(const softmax_args *)raw;
    const origin to = origin_of(&args.to, DNNB_RESULT, task, thread);
    quad sums[MOST_SPANS];
    for (batch b = batches_of(&args.lines, task); next_batch(&b);) {
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            quad sum = quad_of(0);
            WALK(s, add_up, &sum, &args)
            sum = across(OP_ADD, sum);
            FOR_RESULTS(v)
                sums[i].at[v] = sum.at[v];
        }
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            const quad sum = sums[i];
            WALK(s, differentiate, &sum, &args, to)
        }
    }
    if (args.to.streams)
        stream_fence();
}
