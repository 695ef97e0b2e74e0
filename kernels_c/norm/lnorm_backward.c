#include "loops/lines.h"
#include "norm/norm_api.h"

/* With g = dy scale and the normalized x, diff_src is gain (g - offset - x slope). */
typedef struct {
    float mean, gain, offset, slope;
} row_factors;

INLINE vf channels_at(const float *values, spot p) {
    return load(DNNB_F32, (origin)values, p.packed, p.lanes);
}

INLINE vf normalized(const lnorm_args *args, row_factors row, spot p) {
    return or_neutral((source_at(args->src, p) - row.mean) * row.gain, p, 0);
}

INLINE void add_up(quad sums[2], const lnorm_args *args, row_factors row, spot p) {
    const vf g = source_at(args->diff_dst, p) * channels_at(args->scale, p);
    sums[0].at[p.v] += g;
    sums[1].at[p.v] = vf_fma(g, normalized(args, row, p), sums[1].at[p.v]);
}

INLINE row_factors factors_of(const lnorm_args *args, span s) {
    row_factors row = {.mean = DNNB_RMS ? 0 : args->mean[s.result],
                       .gain = 1 / sqrtf(args->variance[s.result] + args->epsilon)};
    if (args->has_given_statistics)
        return row;
    quad sums[2] = {quad_of(0), quad_of(0)};
    WALK(s, add_up, sums, args, row)
    row.offset = DNNB_RMS ? 0 : across(OP_ADD, sums[0]).at[0][0] / (float)s.width;
    row.slope = across(OP_ADD, sums[1]).at[0][0] / (float)s.width;
    return row;
}

INLINE void differentiate(const lnorm_args *args, row_factors row, float *diff_scale,
                          float *diff_shift, origin to, spot p) {
    const vf x = normalized(args, row, p), dy = source_at(args->diff_dst, p);
    vf g = vf_fma(dy, channels_at(args->scale, p), vf_splat(-row.offset));
    if (!args->has_given_statistics)
        g = vf_fma(x, vf_splat(-row.slope), g);
    fetch_ahead(args->src, p, args->lines.ahead);
    fetch_ahead(args->diff_dst, p, args->lines.ahead);
    store_result(DNNB_RESULT, to, p.at, g * row.gain, p.lanes, args->to.streams);
    if (diff_scale) {
        store(DNNB_F32, (origin)diff_scale, p.packed, vf_fma(dy, x, channels_at(diff_scale, p)),
              p.lanes);
        store(DNNB_F32, (origin)diff_shift, p.packed, dy + channels_at(diff_shift, p), p.lanes);
    }
}

void lnorm_backward(const void *raw, int64_t task, int64_t thread) {
    const lnorm_args args = *(const lnorm_args *)raw;
    const origin to = origin_of(&args.to, DNNB_RESULT, task, thread);
    const int64_t channels = args.lines.length;
    float *diff_scale = NULL, *diff_shift = NULL;
    if (args.sums) {
        diff_scale = memset(args.sums + task * channels, 0, (size_t)channels * sizeof(float));
        diff_shift =
            memset(diff_scale + args.task_count * channels, 0, (size_t)channels * sizeof(float));
    }
    row_factors rows[MOST_SPANS];
    for (batch b = batches_of(&args.lines, task); next_batch(&b);) {
        for (int i = 0; i < b.count; i++)
            rows[i] = factors_of(&args, span_of(&b, i));
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            const row_factors row = rows[i];
            WALK(s, differentiate, &args, row, diff_scale, diff_shift, to)
        }
    }
    if (args.to.streams)
        stream_fence();
}
