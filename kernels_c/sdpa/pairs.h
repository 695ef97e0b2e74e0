/* The factors of a product in bf16, whose words hold two adjacent values along the sum. */
#ifndef DNNB_SDPA_PAIRS_H
#define DNNB_SDPA_PAIRS_H

#include "sdpa/panels.h"

enum { HALF_BITS = 16, HALF_UNIT = 1 << (HALF_BITS - 1) };

INLINE vi joined(vu first, vu second) {
    return (vi)(first >> HALF_BITS | second >> HALF_BITS << HALF_BITS);
}

/* Of weights from 0 to 1. Ties are rounded up. */
INLINE vi rounded_pair(vf first, vf second) {
    return joined((vu)first + HALF_UNIT, (vu)second + HALF_UNIT);
}

/* A key's elements lie in pairs already, which move as f32 would. */
INLINE factor pair_keys(char *to, const sdpa_matrix *m, int64_t head, key_range keys) {
    const sdpa_matrix words = {m->data, m->line_bytes, m->size / 2, true};
    return widen_block(to, DNNB_F32, &words, head, keys);
}

/* The result has a row for each two keys. */
INLINE factor pair_values(char *to, const sdpa_matrix *m, int64_t head, key_range keys) {
    const int64_t line = spaced_line(m->size);
    for (int64_t key = keys.first; key < keys.end; key += 2) {
        const char *from = key_of(m, DNNB_BF16, head, key);
        for (int64_t at = 0; at < m->size; at += LANES) {
            const vf first = load_at(DNNB_BF16, from, at, m->size);
            const vf second = key + 1 < keys.end
                                  ? load_at(DNNB_BF16, from + m->line_bytes, at, m->size)
                                  : vf_splat(0);
            vi_store(to + (key - keys.first) / 2 * line + at * WORD_BYTES,
                     joined((vu)first, (vu)second));
        }
    }
    return (factor){to, line, WORD_BYTES};
}

#endif
