/* Measures the roofline: the inner step of a tile, and bare reads and copies. */
#define _POSIX_C_SOURCE 200809L
#include "runtime/clock.h"
#include "runtime/probe_api.h"
#include "ukernel/arithmetic.h"
#include "ukernel/quad.h"

#ifdef DNNB_AMX
#include "simd/amx.h"

NOINLINE void burst(const char *from, char *to, int64_t iterations) {
    enum { STEP_OPERATIONS = AMX_SLABS * AMX_VECTORS * AMX_ROWS * AMX_ROW_BYTES / WORD_BYTES };
    amx_configure((amx_shapes){{AMX_ROWS, AMX_ROWS}, AMX_ROW_BYTES});
    for (int i = 0; i < AMX_SLABS; i++) {
        amx_load_a(i, from, AMX_ROW_BYTES, true);
        amx_load_b(i, from, AMX_ROW_BYTES, true);
    }
    for (int64_t left = iterations * PROBE_OPERATIONS * PROBE_MATRIX_FACTOR; left > 0;
         left -= STEP_OPERATIONS) {
        UNROLL
        for (int i = 0; i < AMX_SLABS * AMX_VECTORS; i++)
            amx_multiply(i / AMX_VECTORS, i % AMX_VECTORS);
    }
    amx_store(1, 1, to, AMX_ROW_BYTES);
}
#elif defined(DNNB_MMLA)
#include "simd/mmla.h"

/* One of these does the work of two dot products, and takes longer to end. */
NOINLINE void burst(const char *from, char *to, int64_t iterations) {
    enum { SUMS = 2 * PROBE_OPERATIONS };
    const vi data = vi_load(from);
    vi sums[SUMS], all = {0};
    UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = (vi){0};
    for (int64_t left = iterations * PROBE_OPERATIONS * PROBE_MATRIX_FACTOR; left > 0;
         left -= 2 * SUMS) {
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            sums[i] = mmla(sums[i], data, data);
            PIN(sums[i]);
        }
    }
    UNROLL
    for (int i = 0; i < SUMS; i++)
        all |= sums[i];
    vi_store(to, all);
}
#else
NOINLINE void burst(const char *from, char *to, int64_t iterations) {
    const word_vector weights[2] = {load_words(from), load_words(from + VEC_BYTES)};
    accumulator sums[PROBE_OPERATIONS];
    UNROLL
    for (int i = 0; i < PROBE_OPERATIONS; i++)
        sums[i] = (accumulator){0};
    for (int64_t left = iterations; left > 0; left--) {
        /* The data are loaded anew each time, so that no product is shared or hoisted. */
        const int64_t at = opaque(left) % 2 * CACHE_LINE;
        UNROLL
        for (int i = 0; i < PROBE_OPERATIONS; i += 2) {
            const word_vector data = broadcast_word(from + at + i * WORD_BYTES);
            multiply_add_twice(&sums[i], data, weights);
        }
    }
    vi all = {0};
    UNROLL
    for (int i = 0; i < PROBE_OPERATIONS; i++)
        all |= (vi)sums[i];
    vi_store(to, all);
}
#endif

void probe_compute(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const probe_args *args = raw;
    char *to = args->to + task * args->bytes;
    int64_t shortest = INT64_MAX;
    for (int64_t left = args->iterations; left > 0; left--) {
        const int64_t start = now_ns();
        burst(args->from, to, opaque(PROBE_BURST_STEPS));
        shortest = min_i64(shortest, now_ns() - start);
    }
    memcpy(to, &shortest, sizeof shortest);
}

void probe_read(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const probe_args *args = raw;
    const char *from = args->from + task * args->bytes;
    vi seen[QUAD_VECTORS] = {{0}, {0}, {0}, {0}};
    const int64_t bytes = args->bytes;
    for (int64_t left = args->iterations; left > 0; left--)
        for (int64_t at = 0; at < bytes; at += QUAD_VECTORS * VEC_BYTES) {
            UNROLL
            for (int i = 0; i < QUAD_VECTORS; i++) {
                seen[i] ^= vi_load(from + at + i * VEC_BYTES);
                PIN(seen[i]);
            }
        }
    vi_store(args->to + task * args->bytes, seen[0] | seen[1] | seen[2] | seen[3]);
}

INLINE void copy(char *to, const char *from, int64_t bytes, bool streams) {
    for (int64_t at = 0; at < bytes; at += QUAD_VECTORS * VEC_BYTES) {
        if (streams)
            quad_prefetch(DNNB_F32, from + at, QUAD);
        UNROLL
        for (int i = 0; i < QUAD_VECTORS; i++) {
            const vi v = vi_load(from + at + i * VEC_BYTES);
            if (streams)
                vi_stream(to + at + i * VEC_BYTES, v);
            else
                vi_store(to + at + i * VEC_BYTES, v);
        }
    }
}

void probe_copy(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const probe_args *args = raw;
    const int64_t start = task * args->bytes;
    for (int64_t left = args->iterations; left > 0; left--) {
        if (args->streams)
            copy(args->to + start, args->from + start, args->bytes, true);
        else
            copy(args->to + start, args->from + start, args->bytes, false);
    }
    stream_fence();
}
