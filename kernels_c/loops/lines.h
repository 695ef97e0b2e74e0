/* The walk along the lines of lines_api.h. DNNB_SOURCE is the type of the data. Without
 * DNNB_SEGMENTS a line has only one. */
#ifndef DNNB_LINES_H
#define DNNB_LINES_H

#include "loops/lines_api.h"
#include "loops/tensor.h"
#include "ukernel/operations.h"

/* What is reduced at once: a row, or up to a quad of columns. `result` numbers its first result. */
typedef struct {
    const int64_t *segments;
    int64_t segment_count, start, width, result;
} span;

/* One vector of a span: which of the quad's sums it belongs to, its element in the tensor, and its
 * place in a copy of the span without gaps. */
typedef struct {
    int v;
    int64_t at, packed, lanes;
} spot;

/* The spans of `count` lines, from `line` on, at one column. */
typedef struct {
    lines_task task;
    const int64_t *starts, *segments;
    int64_t length, most, line, column, count;
} batch;

/* next_batch gives the first one. */
INLINE batch batches_of(const lines *all, int64_t index) {
    const lines_task task = all->tasks[index];
    return (batch){task,       all->starts,     all->segments, all->length,
                   all->batch, task.first_line, task.end,      0};
}

INLINE bool next_batch(batch *b) {
    b->column += QUAD;
    if (DNNB_ROWS || b->column >= b->task.end) {
        b->column = b->task.first;
        b->line += b->count;
        b->count = min_i64(b->most, b->task.end_line - b->line);
    }
    return b->count > 0;
}

INLINE span span_of(const batch *b, int64_t i) {
    const int64_t left = b->task.end - (DNNB_ROWS ? b->task.first : b->column), line = b->line + i;
    return (span){
        .segments = b->segments + b->task.first_segment,
        .segment_count = DNNB_SEGMENTS ? b->task.end_segment - b->task.first_segment : 1,
        .start = b->starts[line] + b->column,
        .width = DNNB_ROWS ? left : min_i64(QUAD, left),
        .result = DNNB_ROWS ? line : line * b->length + b->column,
    };
}

INLINE int64_t packed_width(span s) { return (s.width + LANES - 1) & -LANES; }

INLINE int64_t segment_start(span s, int64_t segment) {
    return s.start + (DNNB_SEGMENTS ? s.segments[segment] : 0);
}

#define FOR_SEGMENTS(s, at, packed)                                                                \
    for (int64_t segment = 0, at, packed = 0;                                                      \
         segment < (s).segment_count && (at = segment_start(s, segment), true);                    \
         segment++, packed += packed_width(s))

/* Vector v of a quad. */
INLINE spot spot_of(int v, int64_t at, int64_t packed, int64_t lanes) {
    return (spot){v, at + v * LANES, packed + v * LANES, lanes};
}

/* Calls step(..., spot) for each vector of a span. Every spot has a constant `v`, and all but the
 * last of a segment constant `lanes`. */
#if DNNB_ROWS
#define WALK(s, step, ...)                                                                         \
    FOR_SEGMENTS(s, at, packed) {                                                                  \
        int64_t done = 0;                                                                          \
        for (; done + QUAD <= (s).width; done += QUAD) {                                           \
            FOR_QUAD(v, QUAD)                                                                      \
                step(__VA_ARGS__, spot_of(v, at + done, packed + done, LANES));                    \
        }                                                                                          \
        FOR_QUAD(v, (s).width & (QUAD - LANES))                                                    \
            step(__VA_ARGS__, spot_of(v, at + done, packed + done, LANES));                        \
        done = (s).width & -LANES;                                                                 \
        if (done < (s).width)                                                                      \
            step(__VA_ARGS__,                                                                      \
                 (spot){QUAD_VECTORS - 1, at + done, packed + done, (s).width & (LANES - 1)});     \
    }
#else
#define WALK(s, step, ...)                                                                         \
    if ((s).width == QUAD) {                                                                       \
        FOR_SEGMENTS(s, at, packed) {                                                              \
            FOR_QUAD(v, QUAD)                                                                      \
                step(__VA_ARGS__, spot_of(v, at, packed, LANES));                                  \
        }                                                                                          \
    } else {                                                                                       \
        FOR_SEGMENTS(s, at, packed) {                                                              \
            FOR_QUAD(v, (s).width & -LANES)                                                        \
                step(__VA_ARGS__, spot_of(v, at, packed, LANES));                                  \
            UNROLL                                                                                 \
            for (int v = 0; v < QUAD_VECTORS; v++)                                                 \
                if ((s).width & (LANES - 1) && v == (s).width / LANES)                             \
                    step(__VA_ARGS__, spot_of(v, at, packed, (s).width & (LANES - 1)));            \
        }                                                                                          \
    }
#endif

INLINE vf source_at(const char *tensor, spot p) {
    return load(DNNB_SOURCE, (origin)tensor, p.at, p.lanes);
}

/* Once for each line of cache. */
INLINE void fetch_ahead(const char *tensor, spot p, int64_t ahead) {
    if (p.v * LANES * type_bytes(DNNB_SOURCE) % CACHE_LINE == 0)
        __builtin_prefetch(element(DNNB_SOURCE, (origin)tensor, p.at + ahead));
}

/* Lanes past the end of a row must not count. Those past the last column are never stored. */
INLINE vf or_neutral(vf x, spot p, float neutral) {
    return DNNB_ROWS && p.lanes < LANES ? vf_select(first_lanes_mask(p.lanes), x, vf_splat(neutral))
                                        : x;
}

INLINE quad quad_of(float value) {
    return (quad){{vf_splat(value), vf_splat(value), vf_splat(value), vf_splat(value)}};
}

/* The vectors of a span's results. All of a row's lanes have the same, and only one vector is kept.
 */
#define FOR_RESULTS(v)                                                                             \
    UNROLL                                                                                         \
    for (int v = 0; v < (DNNB_ROWS ? 1 : QUAD_VECTORS); v++)

INLINE vf result_for(const quad *results, spot p) { return results->at[DNNB_ROWS ? 0 : p.v]; }

INLINE vf joined(post_op_kind kind, vf a, vf b) { return binary(kind, a, b, b, 0, 0); }

/* From the sums of a walk to the span's results. */
INLINE quad across(post_op_kind kind, quad q) {
    if (!DNNB_ROWS)
        return q;
    vf all = joined(kind, joined(kind, q.at[0], q.at[1]), joined(kind, q.at[2], q.at[3]));
    UNROLL
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        all = joined(kind, all, (vf)vi_exchange((vi)all, distance));
    q.at[0] = all;
    return q;
}

INLINE quad load_results(const float *from, span s) {
    return DNNB_ROWS ? quad_of(from[s.result])
                     : quad_load(DNNB_F32, (const char *)(from + s.result), s.width);
}

INLINE void store_results(origin to, int64_t first, span s, quad q) {
    char *at = element(DNNB_F32, to, first + s.result);
    if (DNNB_ROWS)
        *(float *)at = q.at[0][0];
    else
        quad_store(DNNB_F32, at, q, s.width, false);
}

#endif
