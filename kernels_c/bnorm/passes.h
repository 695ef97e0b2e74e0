/* The two passes over one run. DNNB_DATA is the type, and DNNB_BACKWARD the direction. */
#ifndef DNNB_BNORM_PASSES_H
#define DNNB_BNORM_PASSES_H

#include "bnorm/rows.h"

/* Forward, out = (src - CENTRE) * GAIN + OFFSET.
 * Backward, out = gradient * GAIN + (src - CENTRE) * TILT + OFFSET. */
enum { CENTRE, GAIN, OFFSET, TILT };

/* One run's elements from `start` to `end`. */
typedef struct {
    const char *src, *in;
    char *out, *extra;
    uint8_t *mask;
    int64_t start, end;
} span;

INLINE int64_t bytes(int64_t elements) { return elements * type_bytes(DNNB_DATA); }

INLINE quad load_gradient(span s, int64_t at, int64_t count) {
    quad gradient = quad_load(DNNB_DATA, s.in + bytes(at), count);
    if (s.mask) {
        const uint64_t bits = load_mask(s.mask, at);
        FOR_QUAD(v, count)
            gradient.at[v] =
                (vf)((vi)gradient.at[v] & vi_mask_from_bits((uint32_t)(bits >> v * LANES)));
    }
    return gradient;
}

/* With d = src - centre: forward the sums of d and d * d, backward of g and g * d. */
INLINE void add_quad(quad *first, quad *second, span s, int64_t at, int64_t count, row centre,
                     bool is_uniform, int64_t column, int64_t ahead) {
    const quad x = quad_load(DNNB_DATA, s.src + bytes(at), count);
    const quad gradient = DNNB_BACKWARD ? load_gradient(s, at, count) : x;
    quad_prefetch(DNNB_DATA, s.src + bytes(at) + ahead, count);
    if (DNNB_BACKWARD)
        quad_prefetch(DNNB_DATA, s.in + bytes(at) + ahead, count);
    FOR_QUAD(v, count) {
        vf d = x.at[v] - row_at(centre, is_uniform, column, v);
        if (count < QUAD)
            d = (vf)((vi)d & (vi_lane_numbers() < (int32_t)lanes_of(v, count)));
        const vf term = DNNB_BACKWARD ? gradient.at[v] : d;
        first->at[v] += term;
        second->at[v] = vf_fma(term, d, second->at[v]);
    }
}

INLINE void add_to_row(float *sums, quad q) {
    FOR_QUAD(v, QUAD)
        vf_store(sums + v * LANES, vf_load(sums + v * LANES) + q.at[v]);
}

/* Sums stay in registers down a few repetitions of the width, which also keeps them accurate.
 * Only the first `columns` of each count. */
INLINE void sum_span(span s, row centre, bool is_uniform, int64_t width, int64_t columns,
                     float *first_sums, float *second_sums) {
    enum { SHORT_ROWS_AT_ONCE = 64, LONG_ROWS_AT_ONCE = 4, MOST_STRETCH_FETCHED = 8192 };
    const int64_t stretch = width * (width == QUAD ? SHORT_ROWS_AT_ONCE : LONG_ROWS_AT_ONCE);
    /* A stretch of long rows is not read in order, so it fetches the next, if L1 has room. */
    const bool fetches_next = width != QUAD && bytes(stretch) <= MOST_STRETCH_FETCHED;
    const int64_t ahead = fetches_next ? bytes(stretch) - PREFETCH_BYTES : 0;
    for (int64_t start = s.start; start < s.end; start += stretch) {
        const int64_t end = min_i64(start + stretch, s.end);
        for (int64_t column = 0; column < min_i64(columns, end - start); column += QUAD) {
            quad first = {{{0}, {0}, {0}, {0}}}, second = first;
            int64_t at = start + column;
            for (; at + QUAD <= end; at += width)
                add_quad(&first, &second, s, at, QUAD, centre, is_uniform, column, ahead);
            if (at < end)
                add_quad(&first, &second, s, at, end - at, centre, is_uniform, column, ahead);
            add_to_row(first_sums + column, first);
            add_to_row(second_sums + column, second);
        }
    }
}

typedef struct {
    row factors[BNORM_FACTORS];
    float slope;
    bool has_relu, has_tilt, streams;
} recipe;

INLINE quad activate(quad y, span s, int64_t at, int64_t count, const recipe *r) {
    if (s.extra) {
        const quad addend = quad_load(DNNB_DATA, s.extra + bytes(at), count);
        FOR_QUAD(v, count)
            y.at[v] += addend.at[v];
    }
    if (s.mask) {
        uint64_t bits = 0;
        FOR_QUAD(v, count)
            bits |= (uint64_t)vi_mask_bits(y.at[v] > 0) << v * LANES;
        store_mask(s.mask, at, bits);
    }
    FOR_QUAD(v, count)
        y.at[v] = r->slope == 0 ? vf_max((vf){0}, y.at[v])
                                : vf_select(y.at[v] > 0, y.at[v], y.at[v] * r->slope);
    return y;
}

INLINE void apply_quad(span s, int64_t at, int64_t count, const recipe *r, bool is_uniform,
                       int64_t column) {
    quad y =
        DNNB_BACKWARD ? load_gradient(s, at, count) : quad_load(DNNB_DATA, s.in + bytes(at), count);
    quad_prefetch(DNNB_DATA, s.in + bytes(at), count);
    if (!DNNB_BACKWARD) {
        FOR_QUAD(v, count)
            y.at[v] = vf_fma(y.at[v] - row_at(r->factors[CENTRE], is_uniform, column, v),
                             row_at(r->factors[GAIN], is_uniform, column, v),
                             row_at(r->factors[OFFSET], is_uniform, column, v));
        if (r->has_relu)
            y = activate(y, s, at, count, r);
    } else {
        if (s.extra)
            quad_store(DNNB_DATA, s.extra + bytes(at), y, count, r->streams);
        if (r->has_tilt) {
            const quad x = quad_load(DNNB_DATA, s.src + bytes(at), count);
            quad_prefetch(DNNB_DATA, s.src + bytes(at), count);
            FOR_QUAD(v, count)
                y.at[v] = vf_fma(y.at[v], row_at(r->factors[GAIN], is_uniform, column, v),
                                 vf_fma(x.at[v] - row_at(r->factors[CENTRE], is_uniform, column, v),
                                        row_at(r->factors[TILT], is_uniform, column, v),
                                        row_at(r->factors[OFFSET], is_uniform, column, v)));
        } else {
            FOR_QUAD(v, count)
                y.at[v] *= row_at(r->factors[GAIN], is_uniform, column, v);
        }
    }
    quad_store(DNNB_DATA, s.out + bytes(at), y, count, r->streams);
}

INLINE void apply_span(span s, const recipe *r, bool is_uniform, int64_t width) {
    int64_t at = s.start, column = 0;
    for (; at + QUAD <= s.end; at += QUAD) {
        apply_quad(s, at, QUAD, r, is_uniform, column);
        column = column + QUAD == width ? 0 : column + QUAD;
    }
    if (at < s.end)
        apply_quad(s, at, s.end - at, r, is_uniform, column);
}

#endif
