#include "lrn/terms.h"

/* One thread's view. Each of the `ring`'s rows has a place for slopes, and one for direct terms. */
typedef struct {
    lrn_rows_args args;
    float *line, *ring;
} walk;

/* The rows of a window that lie in the plane. */
typedef struct {
    int64_t first, end;
} rows;

/* Calls STEP(..., at, count) along a row. The last vector overlaps the one before it. */
#define ALONG_ROW(length, STEP, ...)                                                               \
    do {                                                                                           \
        int64_t at = 0;                                                                            \
        for (; at + QUAD <= (length); at += QUAD)                                                  \
            STEP(__VA_ARGS__, at, QUAD);                                                           \
        for (; at < (length); at += LANES)                                                         \
            STEP(__VA_ARGS__, min_i64(at, (length) - LANES), LANES);                               \
    } while (false)

INLINE rows window_of(const walk *w, int64_t row) {
    return (rows){max_i64(0, row - w->args.reach),
                  min_i64(w->args.height, row + w->args.reach + 1)};
}

INLINE float *slopes_of(const walk *w, int64_t row) {
    return w->ring + (row & (w->args.ring_rows - 1)) * 2 * w->args.ring_stride;
}

INLINE void add_squares(const walk *w, origin plane, rows window, int64_t at, int count) {
    quad sums = {{{0}, {0}, {0}, {0}}};
    for (int64_t row = window.first; row < window.end; row = opaque(row + 1))
        FOR_QUAD(v, count) {
            const vf x = load(DNNB_DATA, plane, row * w->args.length + at + v * LANES, LANES);
            sums.at[v] = vf_fma(x, x, sums.at[v]);
        }
    quad_store(DNNB_F32, (char *)(w->line + at), sums, count, false);
}

INLINE void add_slopes(const walk *w, rows window, int64_t at, int count) {
    quad sums = {{{0}, {0}, {0}, {0}}};
    for (int64_t row = window.first; row < window.end; row = opaque(row + 1))
        FOR_QUAD(v, count)
            sums.at[v] += vf_load(slopes_of(w, row) + at + v * LANES);
    quad_store(DNNB_F32, (char *)(w->line + at), sums, count, false);
}

/* This is bound by arithmetic, which hides the wait for the next rows. */
INLINE void normalize(const walk *w, int64_t start, float *slopes, int64_t at, int count) {
    const lrn_rows_args *args = &w->args;
    quad bases = window_sums(w->line + at, args->across, IN_A_ROW, count);
    FOR_QUAD(v, count)
        bases.at[v] = vf_fma(bases.at[v], vf_splat(args->gain), vf_splat(args->k));
    const quad factors = factors_of(bases, args->beta, count);
    FOR_QUAD(v, count) {
        const int64_t own = at + v * LANES, place = start + own;
        if (args->fetches && v * LANES * type_bytes(DNNB_DATA) % CACHE_LINE == 0) {
            const int64_t next = place + args->length;
            __builtin_prefetch(
                element(DNNB_DATA, (origin)args->src, next + args->reach * args->length), 0, 2);
            __builtin_prefetch(element(DNNB_DATA, (origin)args->result, next), 0, 2);
            if (DNNB_BACKWARD)
                __builtin_prefetch(element(DNNB_DATA, (origin)args->diff_dst, next), 0, 2);
        }
        const vf base = bases.at[v], factor = factors.at[v];
        const vf x = load(DNNB_DATA, (origin)args->src, place, LANES);
        if (DNNB_BACKWARD) {
            const vf scaled = load(DNNB_DATA, (origin)args->diff_dst, place, LANES) * factor;
            vf_store(slopes + args->ring_stride + own, scaled);
            vf_store(slopes + own, scaled * (x / base));
        } else {
            store(DNNB_DATA, (origin)args->result, place, x * factor, LANES);
        }
    }
}

INLINE void finish_gradient(const walk *w, int64_t start, const float *direct, int64_t at,
                            int count) {
    const lrn_rows_args *args = &w->args;
    const quad through_windows = window_sums(w->line + at, args->across, IN_A_ROW, count);
    FOR_QUAD(v, count) {
        const int64_t own = at + v * LANES;
        const vf x = load(DNNB_DATA, (origin)args->src, start + own, LANES);
        store(
            DNNB_DATA, (origin)args->result, start + own,
            vf_fma(-2 * args->beta * args->gain * x, through_windows.at[v], vf_load(direct + own)),
            LANES);
    }
}

/* Going backward, a row's gradient waits until all of its window is normalized. */
INLINE void take_rows(const walk *w, int64_t plane, int64_t first, int64_t end) {
    const int64_t length = w->args.length, start = plane * w->args.height * length;
    const origin src = (origin)element(DNNB_DATA, (origin)w->args.src, start);
    int64_t next = DNNB_BACKWARD ? window_of(w, first).first : first;
    for (int64_t row = first; row < end; row++) {
        const rows window = window_of(w, row);
        for (; next < (DNNB_BACKWARD ? window.end : row + 1); next++) {
            ALONG_ROW(length, add_squares, w, src, window_of(w, next));
            ALONG_ROW(length, normalize, w, start + next * length, slopes_of(w, next));
        }
        if (DNNB_BACKWARD) {
            ALONG_ROW(length, add_slopes, w, window);
            ALONG_ROW(length, finish_gradient, w, start + row * length,
                      slopes_of(w, row) + w->args.ring_stride);
        }
    }
}

void lrn_rows(const void *raw, int64_t task, int64_t thread) {
    const lrn_rows_args *args = raw;
    const walk w = {*args, (float *)buffer_of(args->line, thread) + args->border,
                    (float *)buffer_of(args->ring, thread)};
    const int64_t height = args->height, first = args->cuts[task], end = args->cuts[task + 1];
    for (int64_t plane = first / height; plane * height < end; plane++)
        take_rows(&w, plane, max_i64(0, first - plane * height),
                  min_i64(height, end - plane * height));
}
