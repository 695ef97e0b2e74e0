#include "conv/nchw_api.h"
#include "simd/convert.h"
#include "ukernel/finish.h"

static void pad_plane(const dwconv_nchw_args *args, const char *src, char *padded) {
    const int64_t whole = args->row_length / LANES * VEC_BYTES, rest = args->row_length % LANES;
    for (int64_t row = 0; row < args->row_count; row++, src += args->row_length * WORD_BYTES) {
        char *to = padded + args->rows[row];
        for (int64_t at = 0; at < whole; at += VEC_BYTES)
            vf_store(to + at, vf_load(src + at));
        if (rest)
            vi_store(to + whole, vi_load_n(src + whole, rest));
    }
}

/* A tile's rows are vectors from anywhere in the plane. */
NOINLINE void dwconv_nchw_tile_6(const dwconv_nchw_args *args, const char *padded,
                                 const float *weights, float bias, char *dst) {
    const short_epilogue folded = args->folded;
    const int64_t *tap_offsets = args->tap_offsets, taps = args->taps;
    const dwconv_nchw_vector *vector = args->vectors, *end = vector + args->vector_count;
    for (; vector < end; vector += MAX_ROWS) {
        const char *data[MAX_ROWS];
        tile t;
        FOR_ROWS(r, MAX_ROWS) {
            data[r] = padded + vector[r].src;
            t.at[r][0] = vf_splat(bias);
        }
        for (int64_t tap = 0; tap != taps; tap = opaque(tap + 1)) {
            const vf weight = vf_broadcast(weights + tap);
            FOR_ROWS(r, MAX_ROWS)
                t.at[r][0] = multiply_add(t.at[r][0], vf_load(data[r] + tap_offsets[tap]), weight);
        }
        FOR_ROWS(r, min_i64(end - vector, MAX_ROWS)) {
            char *to = dst + vector[r].dst;
            vf sum = t.at[r][0];
            if (folded.sums)
                sum = vf_fma(vf_load_as(DNNB_F32, to, vector[r].lanes), vf_splat(folded.sum_scale),
                             sum);
            if (folded.clamps)
                sum = vf_clamp(sum, vf_splat(folded.low), vf_splat(folded.high));
            vf_store_as(DNNB_F32, to, sum, vector[r].lanes);
        }
    }
}

void dwconv_nchw(const void *raw, int64_t plane, int64_t thread) {
    const dwconv_nchw_args *args = raw;
    const int64_t channel = plane % args->channels;
    char *padded = buffer_of(args->padded, thread);
    pad_plane(args, args->src + plane * args->row_count * args->row_length * WORD_BYTES, padded);
    dwconv_nchw_tile_6(args, padded, args->weights + channel * args->taps, args->bias[channel],
                       args->dst + plane * args->dst_plane_bytes);
}
