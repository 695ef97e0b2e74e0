/* A window within a plane, a row at a time. */
#include "lrn/terms.h"

/* One thread's view. Each of the `ring`'s rows has a place for slopes, and one for direct terms. */
typedef struct {
    lrn_rows_args args;
    float *line, *ring;
} walk;

/* Where its plane and itself begin, and the rows of its window that lie in the plane. */
typedef struct {
    int64_t plane, start, first, end;
    float *slopes, *direct;
} row;

typedef enum { ADDS_SQUARES, NORMALIZES, ADDS_SLOPES, FINISHES_GRADIENT } pass;

INLINE float *slopes_of(const walk *w, int64_t number) {
    return w->ring + (number & (w->args.ring_rows - 1)) * 2 * w->args.ring_stride;
}

INLINE row row_of(const walk *w, int64_t plane, int64_t number) {
    const lrn_rows_args *args = &w->args;
    return (row){
        .plane = plane * args->height * args->length,
        .start = (plane * args->height + number) * args->length,
        .first = max_i64(0, number - args->reach),
        .end = min_i64(args->height, number + args->reach + 1),
        .slopes = slopes_of(w, number),
        .direct = slopes_of(w, number) + args->ring_stride,
    };
}

INLINE vf source_at(const walk *w, int64_t at) {
    return load(DNNB_DATA, (origin)w->args.src, at, LANES);
}

INLINE void add_rows(pass p, const walk *w, row r, int64_t at, int count) {
    quad sums = {{{0}, {0}, {0}, {0}}};
    for (int64_t number = r.first; number < r.end; number = opaque(number + 1))
        FOR_QUAD(v, count) {
            const int64_t own = at + v * LANES;
            if (p == ADDS_SLOPES) {
                sums.at[v] += vf_load(slopes_of(w, number) + own);
            } else {
                const vf x = source_at(w, r.plane + number * w->args.length + own);
                sums.at[v] = vf_fma(x, x, sums.at[v]);
            }
        }
    quad_store(DNNB_F32, (char *)(w->line + at), sums, count, false);
}

INLINE void fetch_below(const lrn_rows_args *args, int64_t at) {
    const int64_t next = at + args->length, last = next + args->reach * args->length;
    __builtin_prefetch(element(DNNB_DATA, (origin)args->src, last), 0, 2);
    __builtin_prefetch(element(DNNB_DATA, (origin)args->result, next), 0, 2);
    if (DNNB_BACKWARD)
        __builtin_prefetch(element(DNNB_DATA, (origin)args->diff_dst, next), 0, 2);
}

/* This is bound by arithmetic, which hides the wait for the next rows. */
INLINE void normalize(const walk *w, row r, int64_t at, int count) {
    const lrn_rows_args *args = &w->args;
    quad bases = window_sums(w->line + at, args->across, IN_A_ROW, count);
    FOR_QUAD(v, count)
        bases.at[v] = vf_fma(bases.at[v], vf_splat(args->gain), vf_splat(args->k));
    const quad factors = factors_of(bases, args->beta, count);
    FOR_QUAD(v, count) {
        const int64_t own = at + v * LANES, place = r.start + own;
        if (args->fetches && v * LANES * type_bytes(DNNB_DATA) % CACHE_LINE == 0)
            fetch_below(args, place);
        const vf x = source_at(w, place);
        if (DNNB_BACKWARD) {
            const vf scaled = load(DNNB_DATA, (origin)args->diff_dst, place, LANES) * factors.at[v];
            vf_store(r.direct + own, scaled);
            vf_store(r.slopes + own, scaled * (x / bases.at[v]));
        } else {
            store(DNNB_DATA, (origin)args->result, place, x * factors.at[v], LANES);
        }
    }
}

INLINE void finish_gradient(const walk *w, row r, int64_t at, int count) {
    const lrn_rows_args *args = &w->args;
    const quad through_windows = window_sums(w->line + at, args->across, IN_A_ROW, count);
    FOR_QUAD(v, count) {
        const int64_t own = at + v * LANES;
        const vf weight = -2 * args->beta * args->gain * source_at(w, r.start + own);
        store(DNNB_DATA, (origin)args->result, r.start + own,
              vf_fma(weight, through_windows.at[v], vf_load(r.direct + own)), LANES);
    }
}

INLINE void take_vectors(pass p, const walk *w, row r, int64_t at, int count) {
    if (p == NORMALIZES)
        normalize(w, r, at, count);
    else if (p == FINISHES_GRADIENT)
        finish_gradient(w, r, at, count);
    else
        add_rows(p, w, r, at, count);
}

/* Squares are needed on both sides of a strip. The last vector overlaps the one before it. */
INLINE void along_row(pass p, const walk *w, row r, int64_t strip) {
    const int64_t margin = p == ADDS_SQUARES ? w->args.border : 0;
    const int64_t end = min_i64(w->args.length, strip + w->args.strip_length + margin);
    int64_t at = max_i64(0, strip - margin);
    for (; at + QUAD <= end; at += QUAD)
        take_vectors(p, w, r, at, QUAD);
    for (; at < end; at += LANES)
        take_vectors(p, w, r, min_i64(at, end - LANES), LANES);
}

/* Going backward, a row's gradient waits until all of its window is normalized. */
INLINE void take_rows(const walk *w, int64_t plane, int64_t strip, int64_t first, int64_t end) {
    int64_t next = DNNB_BACKWARD ? row_of(w, plane, first).first : first;
    for (int64_t number = first; number < end; number++) {
        const row r = row_of(w, plane, number);
        for (; next < (DNNB_BACKWARD ? r.end : number + 1); next++) {
            along_row(ADDS_SQUARES, w, row_of(w, plane, next), strip);
            along_row(NORMALIZES, w, row_of(w, plane, next), strip);
        }
        if (DNNB_BACKWARD) {
            along_row(ADDS_SLOPES, w, r, strip);
            along_row(FINISHES_GRADIENT, w, r, strip);
        }
    }
}

void lrn_rows(const void *raw, int64_t task, int64_t thread) {
    const lrn_rows_args *args = raw;
    const walk w = {*args, (float *)buffer_of(args->line, thread) + args->border,
                    (float *)buffer_of(args->ring, thread)};
    const int64_t height = args->height, first = args->cuts[task], end = args->cuts[task + 1];
    for (int64_t plane = first / height; plane * height < end; plane++)
        for (int64_t strip = 0; strip < args->length; strip += args->strip_length)
            take_rows(&w, plane, min_i64(strip, args->length - args->strip_length),
                      max_i64(0, first - plane * height), min_i64(height, end - plane * height));
}
