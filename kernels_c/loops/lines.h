/* The walk along the lines of lines_api.h. DNNB_SOURCE is the type of the data. */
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

typedef struct {
    const lines *lines;
    const lines_task *task;
    int64_t line, column;
} span_walk;

INLINE span_walk spans_of(const lines *all, int64_t task) {
    return (span_walk){all, &all->tasks[task], all->tasks[task].first_line, all->tasks[task].first};
}

/* Returns how many there are, and 0 at the end of the task. */
INLINE int next_spans(span_walk *walk, span spans[MOST_SPANS]) {
    const lines_task *task = walk->task;
    int count = 0;
    for (; count < walk->lines->batch && walk->line < task->end_line; count++) {
        const int64_t left = task->end - walk->column;
        spans[count] = (span){
            .segments = walk->lines->segments + task->first_segment,
            .segment_count = task->end_segment - task->first_segment,
            .start = walk->lines->starts[walk->line] + walk->column,
            .width = DNNB_ROWS ? left : min_i64(QUAD, left),
            .result = DNNB_ROWS ? walk->line : walk->line * walk->lines->length + walk->column,
        };
        walk->column += QUAD;
        if (DNNB_ROWS || left <= QUAD) {
            walk->column = task->first;
            walk->line++;
        }
    }
    return count;
}

INLINE int64_t packed_width(span s) { return (s.width + LANES - 1) & -LANES; }

/* Calls step(..., spot) for each vector of a span. Every spot has a constant `v`, and all but the
 * last of a segment constant `lanes`. */
#define WALK(s, step, ...)                                                                         \
    for (int64_t segment = 0; segment < (s).segment_count; segment++) {                            \
        int64_t at = (s).start + (s).segments[segment], packed = segment * packed_width(s);        \
        int64_t left = (s).width;                                                                  \
        for (; left >= QUAD; left -= QUAD, at += QUAD, packed += QUAD) {                           \
            FOR_QUAD(v, QUAD)                                                                      \
                step(__VA_ARGS__, (spot){v, at + v * LANES, packed + v * LANES, LANES});           \
        }                                                                                          \
        FOR_QUAD(v, DNNB_ROWS ? left & (QUAD - LANES) : left)                                      \
            step(__VA_ARGS__, (spot){v, at + v * LANES, packed + v * LANES,                        \
                                     DNNB_ROWS ? LANES : lanes_of(v, left)});                      \
        if (DNNB_ROWS && left % LANES)                                                             \
            step(__VA_ARGS__, (spot){QUAD_VECTORS - 1, at + (left & -LANES),                       \
                                     packed + (left & -LANES), left & (LANES - 1)});               \
    }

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
