#include "loops/moments.h"
#include "norm/norm_api.h"

typedef struct {
    float mean, gain;
} row_statistics;

INLINE row_statistics statistics_of(const lnorm_args *args, span s, float inverse_count) {
    float mean = 0, variance;
    if (args->has_given_statistics) {
        mean = args->is_rms ? 0 : args->mean[s.result];
        variance = args->variance[s.result];
    } else {
        if (args->is_rms) {
            variance =
                moments_around(quad_of(0), false, args->src, s, 0).squares.at[0][0] * inverse_count;
        } else {
            const moments m = moments_of(args->src, s, inverse_count, 0);
            const float offset = m.sum.at[0][0] * inverse_count;
            mean = m.pivot.at[0][0] + offset;
            variance = m.squares.at[0][0] * inverse_count - offset * offset;
            variance = variance < 0 ? 0 : variance;
        }
        if (args->mean)
            args->mean[s.result] = mean;
        if (args->variance)
            args->variance[s.result] = variance;
    }
    return (row_statistics){mean, 1 / sqrtf(variance + args->epsilon)};
}

INLINE void normalize(const lnorm_args *args, row_statistics row, origin to, spot p) {
    const vf scale = load(DNNB_F32, (origin)args->scale, p.packed, p.lanes);
    const vf shift = load(DNNB_F32, (origin)args->shift, p.packed, p.lanes);
    const vf y = vf_fma((source_at(args->src, p) - row.mean) * row.gain, scale, shift);
    fetch_ahead(args->src, p, args->lines.ahead);
    store_result(DNNB_RESULT, to, p.at, y, p.lanes, args->to.streams);
}

void lnorm_forward(const void *raw, int64_t task, int64_t thread) {
    const lnorm_args args = *(const lnorm_args *)raw;
    const origin to = origin_of(&args.to, DNNB_RESULT, task, thread);
    const float inverse_count = 1 / (float)args.lines.length;
    span spans[MOST_SPANS];
    row_statistics rows[MOST_SPANS];
    span_walk walk = spans_of(&args.lines, task);
    for (int count; (count = next_spans(&walk, spans));) {
        for (int i = 0; i < count; i++)
            rows[i] = statistics_of(&args, spans[i], inverse_count);
        for (int i = 0; i < count; i++) {
            const span s = spans[i];
            const row_statistics row = rows[i];
            WALK(s, normalize, &args, row, to)
        }
    }
    if (args.to.streams)
        stream_fence();
}
