/* Four vectors of consecutive elements: the unit of the kernels that run at memory speed. */
#ifndef DNNB_QUAD_H
#define DNNB_QUAD_H

#include "simd/convert.h"

enum { QUAD_VECTORS = 4, QUAD = QUAD_VECTORS * LANES, PREFETCH_BYTES = 1536 };

typedef struct {
    vf at[QUAD_VECTORS];
} quad;

/* Loops over the vectors that hold any of a quad's first `count` elements. */
#define FOR_QUAD(v, count)                                                                         \
    UNROLL                                                                                         \
    for (int v = 0; v < QUAD_VECTORS; v++)                                                         \
        if (v * LANES < (count))

INLINE int64_t lanes_of(int v, int64_t count) { return min_i64(LANES, count - v * LANES); }

/* The elements past `count` are zero. */
INLINE quad quad_load(dnnb_type type, const char *from, int64_t count) {
    quad q = {{{0}, {0}, {0}, {0}}};
    FOR_QUAD(v, count)
        q.at[v] = vf_load_as(type, from + v * LANES * type_bytes(type), lanes_of(v, count));
    return q;
}

#ifdef DNNB_NO_PREFETCH
enum { PREFETCHES = false };
#else
enum { PREFETCHES = true };
#endif

/* Most CPUs' own prefetchers stop at the end of each page. */
INLINE void quad_prefetch(dnnb_type type, const char *from, int64_t count) {
    UNROLL
    for (int line = 0; line < QUAD_VECTORS; line++)
        if (PREFETCHES && count == QUAD && line * CACHE_LINE < QUAD * type_bytes(type))
            __builtin_prefetch(from + PREFETCH_BYTES + line * CACHE_LINE);
}

/* Vector `v` of a quad in its storage type. It is put together in registers: a load that spans
 * several stores would wait for them, and so for the streaming stores before them. */
INLINE vi narrowed_vector(dnnb_type type, quad q, int v) {
    if (type_bytes(type) == 1) {
        vi words[QUAD_VECTORS];
        FOR_QUAD(i, QUAD)
            words[i] = round_saturated(type, q.at[i]) & UINT8_MAX;
        return vi_pack_8(words, (byte_range){0, UINT8_MAX});
    }
    char narrowed[VEC_BYTES];
    if (type_bytes(type) == 4) {
        vf_store_as(type, narrowed, q.at[v], LANES);
        return vi_load(narrowed);
    }
    vf_store_as(type, narrowed, q.at[2 * v], LANES);
    vf_store_as(type, narrowed + VEC_BYTES / 2, q.at[2 * v + 1], LANES);
    return vi_load_halves(narrowed);
}

/* With `streams`, a whole quad bypasses the caches, and `to` must be aligned to a vector. */
INLINE void quad_store(dnnb_type type, char *to, quad q, int64_t count, bool streams) {
    if (count < QUAD || !streams) {
        FOR_QUAD(v, count)
            vf_store_as(type, to + v * LANES * type_bytes(type), q.at[v], lanes_of(v, count));
        return;
    }
    FOR_QUAD(v, LANES * type_bytes(type))
        vi_stream(to + v * VEC_BYTES, narrowed_vector(type, q, v));
}

#endif
