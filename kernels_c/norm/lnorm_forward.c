#include "loops/moments.h"
#include "norm/norm_api.h"

/* Lane i is of row i of a batch. */
typedef struct {
    vf mean, variance;
} statistics;

/* Lane i gets the sum of vector i. Zipping shares the steps that each alone would take. */
INLINE vf totals(vf *rows, int count) {
    int width = 1;
    while (width < count)
        width *= 2;
    for (int i = count; i < width; i++)
        rows[i] = vf_splat(0);
    for (int half = width / 2; half > 0; half /= 2)
        for (int i = 0; i < half; i++)
            rows[i] = (vf)vi_zip_low((vi)rows[i], (vi)rows[i + half]) +
                      (vf)vi_zip_high((vi)rows[i], (vi)rows[i + half]);
    vf all = rows[0];
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        if (distance >= width)
            all += (vf)vi_exchange((vi)all, distance);
    return all;
}

INLINE statistics measured(const lnorm_args *args, const batch *b, vf pivots, bool has_pivots) {
    vf sums[MOST_SPANS], squares[MOST_SPANS];
    for (int i = 0; i < b->count; i++) {
        const span s = span_of(b, i);
        moments m = {quad_of(has_pivots ? pivots[i] : 0), quad_of(0), quad_of(0)};
        WALK(s, add_moments, &m, args->src, has_pivots, 0)
        sums[i] = (m.sum.at[0] + m.sum.at[1]) + (m.sum.at[2] + m.sum.at[3]);
        squares[i] = (m.squares.at[0] + m.squares.at[1]) + (m.squares.at[2] + m.squares.at[3]);
    }
    const float inverse_count = 1 / (float)b->length;
    const vf offset = DNNB_RMS ? vf_splat(0) : totals(sums, (int)b->count) * inverse_count;
    const vf variance = totals(squares, (int)b->count) * inverse_count - offset * offset;
    return (statistics){pivots + offset, vf_max(vf_splat(0), variance)};
}

INLINE statistics statistics_of(const lnorm_args *args, const batch *b) {
    if (args->has_given_statistics)
        return (statistics){DNNB_RMS ? vf_splat(0)
                                     : load(DNNB_F32, (origin)args->mean, b->line, b->count),
                            load(DNNB_F32, (origin)args->variance, b->line, b->count)};
    statistics found = measured(args, b, vf_splat(0), false);
    if (!DNNB_RMS && vi_mask_bits(found.mean * found.mean > MOST_OFFSET * found.variance))
        found = measured(args, b, found.mean, true);
    if (args->mean)
        store(DNNB_F32, (origin)args->mean, b->line, found.mean, b->count);
    if (args->variance)
        store(DNNB_F32, (origin)args->variance, b->line, found.variance, b->count);
    return found;
}

INLINE void normalize(const lnorm_args *args, float mean, float gain, origin to, spot p) {
    const vf scale = load(DNNB_F32, (origin)args->scale, p.packed, p.lanes);
    const vf x = (source_at(args->src, p) - (DNNB_RMS ? 0 : mean)) * gain;
    const vf y = DNNB_SHIFTS
                     ? vf_fma(x, scale, load(DNNB_F32, (origin)args->shift, p.packed, p.lanes))
                     : x * scale;
    fetch_ahead(args->src, p, args->lines.ahead);
    store_result(DNNB_RESULT, to, p.at, y, p.lanes, args->to.streams);
}

void lnorm_forward(const void *raw, int64_t task, int64_t thread) {
    const lnorm_args args = *(const lnorm_args *)raw;
    const origin to = origin_of(&args.to, DNNB_RESULT, task, thread);
    for (batch b = batches_of(&args.lines, task); next_batch(&b);) {
        const statistics found = statistics_of(&args, &b);
        float means[LANES], gains[LANES];
        vf_store(means, found.mean);
        vf_store(gains, 1 / vf_sqrt(found.variance + args.epsilon));
        for (int i = 0; i < b.count; i++) {
            const span s = span_of(&b, i);
            const float mean = means[i], gain = gains[i];
            WALK(s, normalize, &args, mean, gain, to)
        }
    }
    if (args.to.streams)
        stream_fence();
}
