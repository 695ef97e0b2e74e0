/* A matrix unit loads rows of A that are evenly spaced: a slab. This cuts any list of rows into
 * slabs. A slab may have slots that are no row of the list, such as the borders between the lines
 * of an image. Their sums are dropped. They always lie between two rows, and so can be read. */
#ifndef DNNB_SLAB_H
#define DNNB_SLAB_H

#include "simd/amx.h"

/* Slot i is at `offset` + i * `stride`. Bit i of `used` says that it is the list's next row. */
typedef struct {
    int64_t offset, stride, rows;
    uint32_t used;
} slab;

enum { ALL_SLOTS = (1 << AMX_ROWS) - 1 };

INLINE int slab_height(const slab *s) { return 32 - __builtin_clz(s->used); }

INLINE bool are_evenly_spaced(const int64_t *rows, int64_t stride) {
    typedef int64_t offsets __attribute__((vector_size(VEC_BYTES)));
    enum { HALF = AMX_ROWS / 2 };
    const offsets front = (offsets)vi_load(rows + 1) - (offsets)vi_load(rows);
    const offsets back = (offsets)vi_load(rows + HALF) - (offsets)vi_load(rows + HALF - 1);
    return !vi_mask_bits((vi)((front ^ stride) | (back ^ stride)) != 0);
}

/* Of as many as possible of these rows, from the first on. */
INLINE slab slab_from(const int64_t *rows, int64_t count) {
    slab s = {.offset = rows[0], .stride = count > 1 ? rows[1] - rows[0] : 0};
    if (count >= AMX_ROWS && are_evenly_spaced(rows, s.stride))
        return (slab){s.offset, s.stride, AMX_ROWS, ALL_SLOTS};
    /* The first distance may span a gap. */
    if (count > 2 && rows[2] > rows[1])
        s.stride = min_i64(s.stride, rows[2] - rows[1]);
    int64_t at = s.offset;
    for (int slot = 0; slot < AMX_ROWS && s.rows < count; slot++, at += s.stride) {
        const bool is_row = rows[s.rows] == at;
        s.used |= (uint32_t)is_row << slot;
        s.rows += is_row;
    }
    s.stride *= s.rows > 1;
    return s;
}

/* Whether it can have `height` slots without leaving the rows from `lowest` to `highest`. For that
 * it may be moved back, so that its spare slots come first. */
INLINE bool slab_fit(slab *s, int height, int64_t lowest, int64_t highest) {
    const int spare = height - slab_height(s);
    if (spare <= 0 || s->stride <= 0)
        return spare == 0 || (spare > 0 && s->stride == 0);
    if (s->offset + (height - 1) * s->stride <= highest)
        return true;
    if (s->offset - spare * s->stride < lowest)
        return false;
    s->offset -= spare * s->stride;
    s->used <<= spare;
    return true;
}

#endif
