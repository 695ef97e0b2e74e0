/* DNNB_DATA and DNNB_SLOPES are the types. Results are selected, never multiplied by a mask, which
 * would turn an infinity into NaN. */
#include "prelu/prelu_api.h"
#include "ukernel/quad.h"

typedef enum { FORWARD, SHARED_GRADIENT, OWN_GRADIENT } mode;

/* A run's part in a task. `slopes`, `sums` and `diff_slopes` begin at the task's first slope. */
typedef struct {
    const char *src, *diff_dst, *slopes;
    char *out, *diff_slopes;
    float *sums;
    int64_t length, period;
    bool streams;
} run;

INLINE int64_t data_bytes(int64_t elements) { return elements * type_bytes(DNNB_DATA); }

INLINE int64_t slope_bytes(int64_t elements) { return elements * type_bytes(DNNB_SLOPES); }

/* Returns the terms of the slopes' gradient. */
INLINE quad run_quad(mode m, const run *r, int64_t at, int64_t count, quad slopes) {
    const quad x = quad_load(DNNB_DATA, r->src + data_bytes(at), count);
    quad y = m == FORWARD ? x : quad_load(DNNB_DATA, r->diff_dst + data_bytes(at), count),
         terms = x;
    quad_prefetch(DNNB_DATA, r->src + data_bytes(at), count);
    if (m != FORWARD)
        quad_prefetch(DNNB_DATA, r->diff_dst + data_bytes(at), count);
    FOR_QUAD(v, count) {
        const vf own = vf_shared_by(x.at[v], 2);
        y.at[v] = m == FORWARD ? own : vf_shared_by(y.at[v], 2);
        const vi is_positive = own > 0;
        terms.at[v] = (vf)(~is_positive & (vi)(own * y.at[v]));
        /* Adding zero turns -0 into 0, so the padding of a blocked layout stays all zero bits. */
        y.at[v] = vf_select(is_positive, y.at[v], vf_fma(y.at[v], slopes.at[v], (vf){0}));
    }
    quad_store(DNNB_DATA, r->out + data_bytes(at), y, count, r->streams);
    return terms;
}

INLINE void add_to(quad *total, quad terms, int64_t count) {
    FOR_QUAD(v, count)
        total->at[v] += terms.at[v];
}

/* The slopes repeat every quad, so they and their sums stay in registers. */
INLINE quad run_with_same_slopes(mode m, const run *r, quad slopes) {
    quad total = {{{0}, {0}, {0}, {0}}};
    int64_t at = 0;
    for (; at + QUAD <= r->length; at += QUAD)
        add_to(&total, run_quad(m, r, at, QUAD, slopes), QUAD);
    if (r->period == 0 && r->length >= LANES) {
        /* Single vectors, the last of which overlaps its neighbour instead of being partial. */
        for (; at + LANES <= r->length; at += LANES)
            add_to(&total, run_quad(m, r, at, LANES, slopes), LANES);
        if (at < r->length) {
            const vi is_new = vi_lane_numbers() >= (int32_t)(at + LANES - r->length);
            total.at[1] +=
                (vf)(is_new & (vi)run_quad(m, r, r->length - LANES, LANES, slopes).at[0]);
        }
    } else if (at < r->length) {
        add_to(&total, run_quad(m, r, at, r->length - at, slopes), r->length - at);
    }
    return total;
}

INLINE void add_to_sums(float *sums, quad terms, int64_t count) {
    add_to(&terms, quad_load(DNNB_F32, (const char *)sums, count), count);
    quad_store(DNNB_F32, (char *)sums, terms, count, false);
}

INLINE void run_at_column(mode m, const run *r, int64_t at, int64_t count, int64_t column) {
    const char *slopes = r->slopes + slope_bytes(column);
    const quad terms = run_quad(m, r, at, count, quad_load(DNNB_SLOPES, slopes, count));
    if (m == SHARED_GRADIENT)
        add_to_sums(r->sums + column, terms, count);
    if (m == OWN_GRADIENT)
        quad_store(DNNB_SLOPES, r->diff_slopes + slope_bytes(column), terms, count, r->streams);
}

INLINE void run_by_columns(mode m, const run *r) {
    int64_t at = 0, column = 0;
    for (; at + QUAD <= r->length; at += QUAD) {
        run_at_column(m, r, at, QUAD, column);
        column = column + QUAD == r->period ? 0 : column + QUAD;
    }
    if (at < r->length)
        run_at_column(m, r, at, r->length - at, column);
}

INLINE void run_any(mode m, const run *r) {
    if (r->period == 0) {
        const vf slope = vf_broadcast_as(DNNB_SLOPES, r->slopes);
        const quad total = run_with_same_slopes(m, r, (quad){{slope, slope, slope, slope}});
        if (m == SHARED_GRADIENT)
            *r->sums += vf_sum(total.at[0] + total.at[1] + (total.at[2] + total.at[3]));
    } else if (r->period == QUAD && r->length > QUAD && m != OWN_GRADIENT) {
        const quad total = run_with_same_slopes(m, r, quad_load(DNNB_SLOPES, r->slopes, QUAD));
        if (m == SHARED_GRADIENT)
            add_to_sums(r->sums, total, QUAD);
    } else {
        run_by_columns(m, r);
    }
}

INLINE run run_of(mode m, const prelu_args *args, const prelu_task *task, int64_t unit,
                  int64_t repeat, float *sums) {
    const int64_t data = data_bytes(args->units[unit] + args->repeats[repeat] + task->start);
    const int64_t slopes = slope_bytes(unit * args->slope_stride + task->first_slope);
    return (run){
        .src = args->src + data,
        .diff_dst = m == FORWARD ? NULL : args->diff_dst + data,
        .slopes = args->slopes + slopes,
        .out = args->out + data,
        .diff_slopes = m == OWN_GRADIENT ? args->diff_slopes + slopes : NULL,
        .sums = sums ? sums + unit * args->slope_stride : NULL,
        .length = task->end - task->start,
        .period = args->period,
        .streams = args->streams,
    };
}

/* Short runs would be mostly ends and unaligned vectors. So those of some units go as one, with
 * their slopes written out, and a sum for each element. */
INLINE void run_joined(mode m, const prelu_args *args, const prelu_task *task, int64_t first,
                       int64_t units, float *sums) {
    enum { MOST = PRELU_JOINED_UNITS * PRELU_LONGEST_JOINED + LANES };
    _Alignas(VEC_BYTES) char slopes[MOST * sizeof(float)];
    _Alignas(VEC_BYTES) float terms[MOST];
    const int64_t length = task->end;
    for (int64_t unit = 0; unit < units; unit++) {
        const vf slope = vf_broadcast_as(DNNB_SLOPES, args->slopes + slope_bytes(first + unit));
        for (int64_t at = 0; at < length; at += LANES)
            vf_store_as(DNNB_SLOPES, slopes + slope_bytes(unit * length + at), slope, LANES);
    }
    if (m == SHARED_GRADIENT)
        memset(terms, 0, (size_t)(units * length) * sizeof *terms);
    for (int64_t repeat = task->first_repeat; repeat < task->end_repeat; repeat++) {
        run r = run_of(m, args, task, first, repeat, NULL);
        r.slopes = slopes;
        r.sums = terms;
        r.length = r.period = units * length;
        run_by_columns(m, &r);
    }
    for (int64_t unit = 0; m == SHARED_GRADIENT && unit < units; unit++) {
        vf total = {0};
        for (int64_t at = 0; at < length; at += LANES)
            total += vf_load_as(DNNB_F32, terms + unit * length + at, min_i64(LANES, length - at));
        sums[first + unit] = vf_sum(total);
    }
}

INLINE void run_task(mode m, const prelu_args *args, const prelu_task *task) {
    const int64_t stride = args->slope_stride;
    float *sums = m == SHARED_GRADIENT ? args->sums + task->sums + task->first_slope : NULL;
    if (m != OWN_GRADIENT && args->joins_units) {
        for (int64_t unit = task->first_unit; unit < task->end_unit; unit += PRELU_JOINED_UNITS)
            run_joined(m, args, task, unit, min_i64(PRELU_JOINED_UNITS, task->end_unit - unit),
                       sums);
        return;
    }
    for (int64_t unit = task->first_unit; sums && unit < task->end_unit; unit++)
        memset(sums + unit * stride, 0, (size_t)task->slopes * sizeof *sums);
    for (int64_t repeat = task->first_repeat; repeat < task->end_repeat; repeat++)
        for (int64_t unit = task->first_unit; unit < task->end_unit; unit++) {
            const run r = run_of(m, args, task, unit, repeat, sums);
            run_any(m, &r);
        }
    if (args->streams)
        stream_fence();
}

void prelu_forward(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const prelu_args *args = raw;
    run_task(FORWARD, args, &args->tasks[task]);
}

void prelu_backward(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const prelu_args *args = raw;
    if (!is_float_type(DNNB_DATA) || !is_float_type(DNNB_SLOPES))
        return;
    if (args->diff_slopes)
        run_task(OWN_GRADIENT, args, &args->tasks[task]);
    else
        run_task(SHARED_GRADIENT, args, &args->tasks[task]);
}

void prelu_merge(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const prelu_merge_args *args = raw;
    const int64_t first = task * args->pieces_per_task;
    const int64_t end = min_i64(first + args->pieces_per_task, args->piece_count);
    for (const prelu_piece *piece = args->pieces + first; piece < args->pieces + end; piece++) {
        vf total = {0};
        for (int64_t i = 0; i < args->copy_count; i++)
            total += vf_load_as(DNNB_F32, args->sums + piece->sums + args->copies[i], piece->lanes);
        vf_store_as(DNNB_SLOPES, args->diff_slopes + slope_bytes(piece->result), total,
                    piece->lanes);
    }
}
