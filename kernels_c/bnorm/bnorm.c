/* The statistics take one pass. They are sums of differences from a pivot near the mean, so the
 * variance does not cancel when the mean is large. */
#include "bnorm/passes.h"

enum { PIVOT_SAMPLES = 9, PIVOT_COARSENING = 1 << 14 };

INLINE span span_of(const bnorm_args *args, const bnorm_task *task, int64_t group, int64_t run) {
    const int64_t offset = bytes(group * args->group_stride + run * args->run_stride);
    return (span){
        .src = args->src + offset,
        .in = args->in + offset,
        .out = args->out + offset,
        .extra = args->extra ? args->extra + offset : NULL,
        .mask = args->mask ? args->mask + (group * args->runs + run) * args->mask_stride : NULL,
        .start = task->start,
        .end = task->end,
    };
}

/* Lets the compiler drop the tests for what the commonest case lacks. */
INLINE span plain(span s) {
    s.extra = NULL;
    s.mask = NULL;
    return s;
}

/* Whether every vector of a run holds the same channels. The period is then a power of two. */
INLINE bool is_uniform(const bnorm_args *args) {
    return args->period <= LANES && (args->period & (args->period - 1)) == 0;
}

/* A vector of channels of a group. Those past `real` are the padding of a blocked layout. */
typedef struct {
    int64_t group, first, lanes, real;
} channels;

INLINE channels channels_at(const bnorm_args *args, int64_t group, int64_t first) {
    const int64_t lanes = min_i64(LANES, args->period - first);
    return (channels){group, first, lanes,
                      min_i64(lanes, args->channels - group * args->period - first)};
}

INLINE vf load_given(const bnorm_args *args, const float *tensor, channels c, float otherwise) {
    if (!tensor || c.real <= 0)
        return vf_splat(otherwise);
    return load_floats(tensor + c.group * args->period + c.first, c.real);
}

INLINE void store_result(const bnorm_args *args, float *tensor, channels c, vf v) {
    if (tensor && c.real > 0)
        store_floats(tensor + c.group * args->period + c.first, v, c.real);
}

INLINE vf median_of(vf a, vf b, vf c) { return vf_max(vf_min(a, b), vf_min(vf_max(a, b), c)); }

INLINE vf load_sample(const bnorm_args *args, const char *sample, int64_t lanes) {
    if (args->period > 1 || lanes == 1)
        return vf_load_as(DNNB_DATA, sample, lanes);
    char gathered[VEC_BYTES] = {0};
    for (int64_t i = 0; i < lanes; i++)
        memcpy(gathered + bytes(i), sample + bytes(i * args->group_stride), (size_t)bytes(1));
    return vf_load_as(DNNB_DATA, gathered, LANES);
}

/* What the sums are taken around: the mean if it is known, or else a median of a few elements. An
 * outlier among them would take their mean far from that of all. */
static vf pivot_of(const bnorm_args *args, channels c) {
    if (DNNB_BACKWARD || args->uses_given_statistics || c.real <= 0)
        return load_given(args, args->mean, c, 0);
    const int64_t rows = args->run_length / args->period;
    const char *first = args->src + bytes(c.group * args->group_stride + c.first);
    vf values[PIVOT_SAMPLES], medians[3], spread = {0};
    UNROLL
    for (int i = 0; i < PIVOT_SAMPLES; i++) {
        const int64_t run = i * args->runs / PIVOT_SAMPLES, place = i * rows / PIVOT_SAMPLES;
        const char *sample = first + bytes(run * args->run_stride + place * args->period);
        values[i] = load_sample(args, sample, c.real);
        spread += vf_abs(values[i] - values[i ? i - 1 : 0]);
    }
    UNROLL
    for (int i = 0; i < 3; i++)
        medians[i] = median_of(values[i], values[i + 3], values[i + 6]);
    /* Data of few digits would all inherit the pivot's last ones, and a sum would round those off
     * the same way each time. So the pivot keeps only the digits that count beside the spread. */
    const vf coarse = spread * PIVOT_COARSENING;
    const vf pivot = (median_of(medians[0], medians[1], medians[2]) + coarse) - coarse;
    return vf_select(pivot - pivot == 0, pivot, (vf){0});
}

INLINE float *work_row(const bnorm_args *args, int64_t thread, int64_t index) {
    return (float *)buffer_of(args->work, thread) + index * args->width;
}

static void sum_group(const bnorm_args *args, const bnorm_task *task, int64_t group, int64_t thread,
                      float *sums) {
    const int64_t period = args->period, width = args->width;
    float *pivots = work_row(args, thread, 0), *first = pivots + width, *second = first + width;
    for (int64_t c = 0; c < period; c += LANES) {
        const channels these = channels_at(args, group, c);
        store_floats(first + c, pivot_of(args, these), these.lanes);
    }
    repeat(pivots, first, period, width);
    memset(first, 0, 2 * (size_t)width * sizeof(float));
    const row centre = row_of(pivots);
    if (is_uniform(args) && !args->mask) {
        for (int64_t run = task->first_run; run < task->end_run; run++)
            sum_span(plain(span_of(args, task, group, run)), centre, true, QUAD, QUAD, first,
                     second);
    } else {
        /* Runs that are parts of pixels go together, as the columns of one span. */
        const bool is_part = args->run_length == width && !args->mask && args->runs > 1;
        const int64_t runs = is_part ? task->end_run - task->first_run : 1;
        for (int64_t run = task->first_run; run < task->end_run; run += runs) {
            span s = span_of(args, task, group, run);
            s.end += (runs - 1) * args->run_stride;
            sum_span(s, centre, false, is_part ? args->run_stride : width,
                     is_part ? task->end : width, first, second);
        }
    }
    fold(sums, first, period, width);
    fold(sums + period, second, period, width);
}

/* The rows of `sums` and `factors` are `period` apart. */
static void find_factors(const bnorm_args *args, channels c, vf pivot, int64_t period,
                         const float *sums, float *factors) {
    const float count = (float)(args->runs * (args->run_length / args->period));
    vf first = {0}, second = {0}, values[BNORM_FACTORS] = {{0}, {0}, {0}, {0}};
    for (int64_t part = 0; args->needs_sums && part < args->parts; part++) {
        first += load_floats(sums + 2 * part * period + c.first, c.lanes);
        second += load_floats(sums + (2 * part + 1) * period + c.first, c.lanes);
    }
    vf variance;
    if (DNNB_BACKWARD || args->uses_given_statistics) {
        values[CENTRE] = pivot;
        variance = load_given(args, args->variance, c, 1);
    } else {
        const vf drift = first / count;
        values[CENTRE] = pivot + drift;
        variance = vf_max((vf){0}, second / count - drift * drift);
        store_result(args, args->mean, c, values[CENTRE]);
        store_result(args, args->variance, c, variance);
    }
    const vf deviation = vf_sqrt(variance + args->epsilon);
    values[GAIN] = load_given(args, args->scale, c, 1) / deviation;
    if (DNNB_BACKWARD) {
        const vf diff_scale = second / deviation;
        store_result(args, args->diff_shift, c, first);
        store_result(args, args->diff_scale, c, diff_scale);
        values[OFFSET] = -values[GAIN] * (first / count);
        values[TILT] = -values[GAIN] * (diff_scale / count) / deviation;
    } else {
        values[OFFSET] = load_given(args, args->shift, c, 0);
    }
    /* Zero factors keep the padding zero. */
    const vi is_real = vi_lane_numbers() < (int32_t)c.real;
    for (int i = 0; i < BNORM_FACTORS; i++)
        store_floats(factors + i * period + c.first, (vf)((vi)values[i] & is_real), c.lanes);
}

static void factors_of_channels(const bnorm_args *args, int64_t group, int64_t first, int64_t end,
                                const float *sums, float *factors) {
    for (int64_t c = first; c < end; c += LANES) {
        const channels these = channels_at(args, group, c);
        find_factors(args, these, pivot_of(args, these), args->period, sums, factors);
    }
}

INLINE recipe recipe_of(const bnorm_args *args) {
    return (recipe){
        .slope = args->slope,
        .has_relu = args->has_relu,
        .has_tilt = !args->uses_given_statistics,
        .streams = args->streams,
    };
}

static void apply_group(const bnorm_args *args, const bnorm_task *task, int64_t group,
                        int64_t thread, const float *factors) {
    const int64_t period = args->period, width = args->width;
    recipe r = recipe_of(args);
    UNROLL
    for (int i = 0; i < BNORM_FACTORS; i++) {
        float *values = work_row(args, thread, i);
        if (period != width)
            repeat(values, factors + i * period, period, width);
        r.factors[i] = row_of(period == width ? factors + i * period : values);
    }
    /* Last in, first out: the pass of sums left its last runs in the nearest cache. */
    const int64_t last = task->end_run - 1;
    if (!is_uniform(args)) {
        for (int64_t run = last; run >= task->first_run; run--)
            apply_span(span_of(args, task, group, run), &r, false, width);
    } else if (r.has_relu || r.streams || (DNNB_BACKWARD && !r.has_tilt)) {
        for (int64_t run = last; run >= task->first_run; run--)
            apply_span(span_of(args, task, group, run), &r, true, QUAD);
    } else {
        for (int64_t run = last; run >= task->first_run; run--)
            apply_span(plain(span_of(args, task, group, run)), &r, true, QUAD);
    }
}

INLINE float *sums_of(const bnorm_args *args, int64_t group, int64_t part) {
    return args->sums + 2 * (group * args->parts + part) * args->period;
}

INLINE float *factors_of(const bnorm_args *args, int64_t group) {
    return args->factors + group * BNORM_FACTORS * args->period;
}

void bnorm_whole(const void *raw, int64_t task_index, int64_t thread) {
    const bnorm_args *args = raw;
    const bnorm_task *task = &args->tasks[task_index];
    float *sums = work_row(args, thread, BNORM_FACTORS), *factors = sums + 2 * args->width;
    for (int64_t group = task->first_group; group < task->end_group; group++) {
        if (args->needs_sums)
            sum_group(args, task, group, thread, sums);
        factors_of_channels(args, group, 0, args->period, sums, factors);
        apply_group(args, task, group, thread, factors);
    }
    if (args->streams)
        stream_fence();
}

/* The two sums of each lane. */
INLINE void sum_briefly(const bnorm_args *args, const bnorm_task *task, int64_t group, vf pivot,
                        vf sums[2]) {
    const row centre = {.first = pivot};
    quad first = {{{0}, {0}, {0}, {0}}}, second = first;
    for (int64_t run = 0; run < args->runs; run++) {
        const span s = span_of(args, task, group, run);
        int64_t at = 0;
        for (; at + QUAD <= s.end; at += QUAD)
            add_quad(&first, &second, s, at, QUAD, centre, true, 0, 0);
        if (at < s.end)
            add_quad(&first, &second, s, at, s.end - at, centre, true, 0, 0);
    }
    sums[0] = (first.at[0] + first.at[1]) + (first.at[2] + first.at[3]);
    sums[1] = (second.at[0] + second.at[1]) + (second.at[2] + second.at[3]);
}

/* A vector of channels finds its factors together. It is one block, or as many planes. */
INLINE void take_briefly(const bnorm_args *args, const bnorm_task *task, bool is_block) {
    float pivots[LANES], sums[2 * LANES] = {0}, factors[BNORM_FACTORS * LANES];
    recipe r = recipe_of(args);
    r.streams = false;
    for (int64_t group = task->first_group, count; group < task->end_group; group += count) {
        count = is_block ? 1 : min_i64(LANES, task->end_group - group);
        const channels these =
            is_block ? channels_at(args, group, 0) : (channels){group, 0, LANES, count};
        const vf pivot = pivot_of(args, these);
        vf_store(pivots, pivot);
        for (int64_t c = 0; args->needs_sums && c < count; c++) {
            vf lanes[2];
            sum_briefly(args, task, group + c, is_block ? pivot : vf_splat(pivots[c]), lanes);
            UNROLL
            for (int i = 0; i < 2; i++)
                if (is_block)
                    vf_store(sums + i * LANES, lanes[i]);
                else
                    sums[i * LANES + c] = vf_sum(lanes[i]);
        }
        find_factors(args, these, pivot, LANES, sums, factors);
        for (int64_t c = 0; c < count; c++) {
            UNROLL
            for (int i = 0; i < BNORM_FACTORS; i++)
                r.factors[i].first = load_floats(factors + i * LANES + c, is_block ? LANES : 1);
            for (int64_t run = 0; run < args->runs; run++)
                apply_span(span_of(args, task, group + c, run), &r, true, QUAD);
        }
    }
}

void bnorm_planes(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bnorm_args *args = raw;
    take_briefly(args, &args->tasks[task_index], false);
}

void bnorm_blocks(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bnorm_args *args = raw;
    take_briefly(args, &args->tasks[task_index], true);
}

void bnorm_sums(const void *raw, int64_t task_index, int64_t thread) {
    const bnorm_args *args = raw;
    const bnorm_task *task = &args->tasks[task_index];
    for (int64_t group = task->first_group; group < task->end_group; group++)
        sum_group(args, task, group, thread, sums_of(args, group, task->part));
}

void bnorm_factors(const void *raw, int64_t task_index, int64_t thread) {
    (void)thread;
    const bnorm_args *args = raw;
    const bnorm_task *task = &args->tasks[task_index];
    for (int64_t group = task->first_group; group < task->end_group; group++)
        factors_of_channels(args, group, task->start, task->end, sums_of(args, group, 0),
                            factors_of(args, group));
}

void bnorm_apply(const void *raw, int64_t task_index, int64_t thread) {
    const bnorm_args *args = raw;
    const bnorm_task *task = &args->tasks[task_index];
    for (int64_t group = task->first_group; group < task->end_group; group++)
        apply_group(args, task, group, thread, factors_of(args, group));
    if (args->streams)
        stream_fence();
}
