/* Built for the type of the result, DNNB_RESULT. */
#include "loops/tensor.h"
#include "sum/sum_api.h"

INLINE quad read_as(dnnb_type type, const char *data, int64_t at, int64_t count) {
    quad_prefetch(type, data + at * type_bytes(type), count);
    return quad_load(type, data + at * type_bytes(type), count);
}

INLINE quad read_term(const sum_term *term, int64_t at, int64_t count) {
    if (__builtin_expect(term->type == DNNB_RESULT, true))
        return read_as(DNNB_RESULT, term->data, at, count);
    switch (term->type) {
    case DNNB_F32:
        return read_as(DNNB_F32, term->data, at, count);
    case DNNB_BF16:
        return read_as(DNNB_BF16, term->data, at, count);
    case DNNB_F16:
        return read_as(DNNB_F16, term->data, at, count);
    case DNNB_S32:
        return read_as(DNNB_S32, term->data, at, count);
    case DNNB_S8:
        return read_as(DNNB_S8, term->data, at, count);
    default:
        return read_as(DNNB_U8, term->data, at, count);
    }
}

INLINE void add_up(const sum_args *args, int64_t at, int64_t count, bool streams) {
    quad sums = {{{0}, {0}, {0}, {0}}};
    for (const sum_term *term = args->terms; term < args->terms + args->term_count; term++) {
        const quad values = read_term(term, at, count);
        FOR_QUAD(v, count)
            sums.at[v] = vf_fma(values.at[v], vf_splat(term->scale), sums.at[v]);
    }
    quad_store(DNNB_RESULT, args->to + at * type_bytes(DNNB_RESULT), sums, count, streams);
}

void sum_terms(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const sum_args args = *(const sum_args *)raw;
    const int64_t end = args.cuts[task + 1];
    int64_t at = args.cuts[task];
    const bool streams = args.streams && starts_line(DNNB_RESULT, (origin)args.to, at);
    for (; at + QUAD <= end; at += QUAD)
        add_up(&args, at, QUAD, streams);
    for (; at < end; at += LANES)
        add_up(&args, at, min_i64(LANES, end - at), false);
    if (streams)
        stream_fence();
}
