/* What all forms of attention do to a score. A build has the types DNNB_Q, DNNB_K, DNNB_V, DNNB_DST
 * and DNNB_MASK. */
#ifndef DNNB_SDPA_SCORES_H
#define DNNB_SDPA_SCORES_H

#include <float.h>

#include "sdpa/sdpa_api.h"
#include "simd/convert.h"
#include "ukernel/eltwise.h"

enum { FLOAT_BYTES = 4 };

/* A running maximum starts here. From minus infinity, a masked score would give NaN. */
static const float NO_MAXIMUM = -FLT_MAX;

INLINE int64_t rounded_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

/* Of a line of `size` elements. What lies past its end counts as zero. */
INLINE vf load_at(dnnb_type type, const char *line, int64_t at, int64_t size) {
    const char *from = line + at * type_bytes(type);
    return at + LANES <= size ? vf_load_as(type, from, LANES) : vf_load_as(type, from, size - at);
}

INLINE void store_at(dnnb_type type, char *line, int64_t at, int64_t size, vf values) {
    vf_store_as(type, line + at * type_bytes(type), values, min_i64(LANES, size - at));
}

/* Where a key's first element lies. */
INLINE const char *key_of(const sdpa_matrix *m, dnnb_type type, int64_t head, int64_t key) {
    return m->data + head + key * (m->has_key_lines ? m->line_bytes : type_bytes(type));
}

INLINE vf capped(vf score, float cap) { return cap * vf_tanh(score * (1 / cap)); }

INLINE vf only_if(vi is_seen, vf score) { return vf_select(is_seen, score, vf_splat(-INFINITY)); }

/* A NaN score may be lost here, but spoils the sum. */
INLINE vf raised(vf maximum, vf score) { return vf_max(maximum, score); }

/* A row that sees no key gives zeros. */
INLINE vf reciprocal_of_sum(vf sum) { return (vf)((vi)(1 / sum) & (sum != 0)); }

#endif
