#include "loops/moments.h"
#include "norm/norm_api.h"

/* Lane i is of row i of a batch. */
typedef struct {
    vf mean, variance;
} statistics;

/* Lane i gets the sum of vector i. Zipping shares the steps that each alone would take. */
INLINE vf zipped_totals(const vf *given, int count, int width) {
    vf rows[MOST_SPANS];
    UNROLL
    for (int i = 0; i < width; i++)
        rows[i] = i <= width / 2 || i < count ? given[i] : vf_splat(0);
    UNROLL
    for (int half = width / 2; half > 0; half /= 2)
        UNROLL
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

/* With a constant width, the steps stay in registers. */
INLINE vf totals(const vf *rows, int count) {
    if (count <= 2)
        return count == 1 ? zipped_totals(rows, 1, 1) : zipped_totals(rows, 2, 2);
    return count <= 4 ? zipped_totals(rows, count, 4) : zipped_totals(rows, count, MOST_SPANS);
}

/* `rows` has a bit for each that is measured. */
INLINE statistics measured(const lnorm_args *args, const batch *b, uint32_t rows, vf pivots,
                           bool has_pivots) {
    vf sums[MOST_SPANS], squares[MOST_SPANS];
    for (int i = 0; i < b->count; i++) {
        const span s = span_of(b, i);
        moments m = {quad_of(has_pivots ? pivots[i] : 0), quad_of(0), quad_of(0)};
        if (!has_pivots || rows >> i & 1)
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
    const statistics found = measured(args, b, UINT32_MAX, vf_splat(0), false);
    const vi cancels = found.mean * found.mean > MOST_OFFSET * found.variance;
    if (DNNB_RMS || !vi_mask_bits(cancels))
        return found;
    const statistics again = measured(args, b, vi_mask_bits(cancels), found.mean, true);
    return (statistics){vf_select(cancels, again.mean, found.mean),
                        vf_select(cancels, again.variance, found.variance)};
}

/* Statistics wait here, since other threads write to the same lines of cache. */
enum { MOST_KEPT = 128 };
typedef struct {
    float means[MOST_KEPT + LANES], variances[MOST_KEPT + LANES];
    int64_t count;
} kept_statistics;

INLINE void keep(kept_statistics *kept, statistics found, const lnorm_args *args, const batch *b) {
    vf_store(kept->means + kept->count, found.mean);
    vf_store(kept->variances + kept->count, found.variance);
    kept->count += b->count;
    const int64_t end = b->line + b->count;
    if (kept->count < MOST_KEPT && end < b->task.end_line)
        return;
    const size_t size = (size_t)kept->count * sizeof(float);
    if (args->mean)
        memcpy(args->mean + end - kept->count, kept->means, size);
    memcpy(args->variance + end - kept->count, kept->variances, size);
    kept->count = 0;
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
    kept_statistics kept;
    kept.count = 0;
    for (batch b = batches_of(&args.lines, task); next_batch(&b);) {
        const statistics found = statistics_of(&args, &b);
        if (args.variance && !args.has_given_statistics)
            keep(&kept, found, &args, &b);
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
