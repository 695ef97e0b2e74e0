/* Rounds rows of DNNB_SOURCE to 8 bits, as ggml does. DNNB_SPAN values share a scale. With
 * DNNB_F16_FIELDS that scale and the sum are rounded to f16. */
#include "matmul/blocks.h"

enum { BLOCK_VECTORS = BLOCK_VALUES / LANES, LARGEST_CODE = 127 };

INLINE vf load_values(const char *row, int64_t k) {
    return vf_load_as(DNNB_SOURCE, row + k * type_bytes(DNNB_SOURCE), LANES);
}

INLINE vf largest_size(const char *row, int64_t k) {
    vf sizes[2] = {{0}, {0}};
    for (int64_t at = k; at < k + DNNB_SPAN; at += 2 * LANES) {
        sizes[0] = vf_max(sizes[0], vf_abs(load_values(row, at)));
        sizes[1] = vf_max(sizes[1], vf_abs(load_values(row, at + LANES)));
    }
    vf largest = vf_max(sizes[0], sizes[1]);
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        largest = vf_max(largest, (vf)vi_exchange((vi)largest, distance));
    return largest;
}

INLINE float as_stored(vf x) {
    if (!DNNB_F16_FIELDS)
        return x[0];
    char halves[VEC_BYTES / 2];
    vf_store_f16(halves, x);
    return vf_load_f16(halves)[0];
}

/* Every lane gets two sums of 16 bits: of the first and of the last two values of each step. */
INLINE vi pair_sums(const vi *codes, int vectors) {
    vi sums = codes[0];
    UNROLL
    for (int v = 1; v < vectors; v++)
        sums += codes[v];
    sums = (vi)(((vu)sums & UINT16_MAX) << (vu)((vi_lane_numbers() & 2) * 8));
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        sums = (vi)((vh)sums + (vh)vi_exchange(sums, distance));
    return sums;
}

INLINE void store_block(activation_block *block, const vi *codes, vf step, float scale) {
    vi total = {0};
    UNROLL
    for (int v = 0; v < BLOCK_VECTORS; v++)
        vi_store_8(block->values + v * LANES, codes[v]);
    UNROLL
    for (int g = 0; g < GROUPS; g++) {
        const vi halves = pair_sums(codes + g * BLOCK_VECTORS / GROUPS, BLOCK_VECTORS / GROUPS);
        const vi sum = vi_add_halves(vi_splat(0), (vh)halves);
        block->start[g] = (HAS_DOT ? sum * -BIAS : (vi)((vh)halves * (uint16_t)-BIAS))[0];
        total += sum;
    }
    block->scale = scale;
    block->sum = as_stored(step * vf_from_int(total));
}

INLINE void quantize_span(activation_block *blocks, const char *row, int64_t k) {
    const vf largest = largest_size(row, k), step = largest / LARGEST_CODE;
    const vf gain = (vf)((vi)(LARGEST_CODE / largest) & (largest > 0));
    const float scale = as_stored(step);
    for (int64_t at = k; at < k + DNNB_SPAN; at += BLOCK_VALUES) {
        vi codes[BLOCK_VECTORS];
        UNROLL
        for (int v = 0; v < BLOCK_VECTORS; v++)
            codes[v] = vi_round(load_values(row, at + v * LANES) * gain);
        store_block(blocks + at / BLOCK_VALUES, codes, step, scale);
    }
}

INLINE void copy_block(activation_block *block, const char *values, float scale) {
    vi codes[BLOCK_VECTORS];
    UNROLL
    for (int v = 0; v < BLOCK_VECTORS; v++)
        codes[v] = vi_load_s8(values + v * LANES);
    store_block(block, codes, vf_splat(scale), scale);
}

void quantize_rows(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const quantize_args args = *(const quantize_args *)raw;
    const int64_t end = min_i64(args.rows, (task + 1) * args.rows_per_task);
    for (int64_t r = task * args.rows_per_task; r < end; r++) {
        const char *row = args.from + args.from_rows[r];
        activation_block *blocks = (activation_block *)(args.to + r * args.row_bytes);
        if (DNNB_SOURCE == DNNB_S8)
            for (int64_t b = 0; b < args.k / BLOCK_VALUES; b++)
                copy_block(blocks + b, row + b * BLOCK_VALUES, args.scales[args.scale_rows[r] + b]);
        else
            for (int64_t k = 0; k < args.k; k += DNNB_SPAN)
                quantize_span(blocks, row, k);
    }
}
