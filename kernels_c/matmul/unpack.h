/* Reads a packed superblock of weights; blocks_api.h has its layout. */
#ifndef DNNB_UNPACK_H
#define DNNB_UNPACK_H

#include "matmul/blocks.h"

enum {
    WIDTH = PANEL_VECTORS * LANES,
    PLANE_BYTES = PANEL_VECTORS * VEC_BYTES,
    BLOCKS = DNNB_SUPERBLOCK / BLOCK_VALUES,
    BLOCK_STEPS = BLOCK_VALUES / STEP_VALUES,
    LOW_BITS = 4,
    HAS_OFFSETS = DNNB_OFFSETS != NO_OFFSETS,
    HAS_OFFSET_FIELD = DNNB_OFFSETS == FLOAT_OFFSETS || DNNB_OFFSETS == OFFSETS_WITH_BYTES,
    /* Where its parts begin */
    FIELD_BYTES = WIDTH * (DNNB_SCALES == DNNB_F32 ? 4 : 2),
    SCALES_AT = BLOCKS * DNNB_BITS * PLANE_BYTES,
    SUBSCALES_AT = SCALES_AT + (1 + HAS_OFFSET_FIELD) * FIELD_BYTES,
    OFFSET_BYTES_AT = SUBSCALES_AT + DNNB_SUBSCALES * BLOCKS * GROUPS * WIDTH,
    SUPERBLOCK_BYTES = OFFSET_BYTES_AT + (DNNB_OFFSETS == OFFSETS_WITH_BYTES) * BLOCKS * WIDTH +
        (DNNB_OFFSETS == ZERO_POINTS) * WIDTH,
};

INLINE vi in_each_byte(uint8_t byte) { return (vi)((vb){0} + byte); }

/* The same bits of each byte, moved from one place to another. The rest is zero. */
INLINE vi moved_bits(vi bytes, int from, int to, int count) {
    const vu moved = from > to ? (vu)bytes >> (from - to) : (vu)bytes << (to - from);
    return (vi)moved & in_each_byte((uint8_t)(((1 << count) - 1) << to));
}

/* Of one step and one vector of columns, as the ISA multiplies them. `table` has the bias. */
INLINE vi codes_of(const char *block, const void *table, int step, int v) {
    const char *planes = block + v * VEC_BYTES;
    if (DNNB_BITS == 8)
        return vi_load(planes + step * PLANE_BYTES) ^ in_each_byte(BIAS);
    const vi low = moved_bits(vi_shared_by(vi_load(planes + step / 2 * PLANE_BYTES), 2),
                              step % 2 * 4, 0, LOW_BITS);
    if (DNNB_BITS == LOW_BITS)
        return DNNB_HAS_TABLE ? vb_lookup(table, low) : low;
    const int count = DNNB_BITS - LOW_BITS, bit = step * count;
    const vi high = vi_load(planes + (LOW_BITS + bit / 8) * PLANE_BYTES);
    return low | moved_bits(high, bit % 8, LOW_BITS, count);
}

INLINE vf field_of(const char *superblock, int field, int v) {
    const char *values = superblock + SCALES_AT + field * FIELD_BYTES;
    return vf_load_as(DNNB_SCALES, values + v * FIELD_BYTES / PANEL_VECTORS, LANES);
}

INLINE vf bytes_of(const char *rows, int64_t row, int v) {
    return vf_from_int(vi_load_s8(rows + row * WIDTH + v * LANES));
}

INLINE vf scale_of(const char *superblock, int64_t group, int v) {
    const vf scale = field_of(superblock, 0, v);
    return DNNB_SUBSCALES ? scale * bytes_of(superblock + SUBSCALES_AT, group, v) : scale;
}

/* What is added to each weight of the block. */
INLINE vf offset_of(const char *superblock, int64_t block, int v) {
    const vf field = field_of(superblock, HAS_OFFSET_FIELD, v);
    if (DNNB_OFFSETS == FLOAT_OFFSETS)
        return field;
    if (DNNB_OFFSETS == ZERO_POINTS)
        return -field * bytes_of(superblock + OFFSET_BYTES_AT, 0, v);
    return field * bytes_of(superblock + OFFSET_BYTES_AT, block, v);
}

/* One block of a panel, for many rows to share. */
typedef struct {
    vi codes[BLOCK_STEPS][PANEL_VECTORS];
    vf scales[GROUPS + HAS_OFFSETS][PANEL_VECTORS];
} unpacked_block;

#endif
