/* Per-channel values, and their repetition to the width of the inner loops. */
#ifndef DNNB_BNORM_ROWS_H
#define DNNB_BNORM_ROWS_H

#include "bnorm/bnorm_api.h"
#include "ukernel/quad.h"

INLINE vf load_floats(const float *from, int64_t lanes) {
    return lanes == 1 ? vf_splat(*from) : vf_load_as(DNNB_F32, from, lanes);
}

INLINE void store_floats(float *to, vf v, int64_t lanes) { vf_store_as(DNNB_F32, to, v, lanes); }

static void repeat(float *row, const float *values, int64_t period, int64_t width) {
    if (period == 1 || period == LANES) {
        const vf v = load_floats(values, period);
        for (int64_t i = 0; i < width; i += LANES)
            vf_store(row + i, v);
        return;
    }
    for (int64_t start = 0; start < width; start += period)
        for (int64_t c = 0; c < period; c += LANES) {
            const int64_t lanes = min_i64(LANES, period - c);
            store_floats(row + start + c, load_floats(values + c, lanes), lanes);
        }
}

/* The inverse of repeat: sums each channel's places in the row. */
static void fold(float *values, const float *row, int64_t period, int64_t width) {
    const int64_t step = period == 1 ? LANES : period;
    for (int64_t c = 0; c < step; c += LANES) {
        const int64_t lanes = min_i64(LANES, step - c);
        vf sum = {0};
        for (int64_t start = 0; start < width; start += step)
            sum += load_floats(row + start + c, lanes);
        if (period == 1)
            *values = vf_sum(sum);
        else
            store_floats(values + c, sum, lanes);
    }
}

/* A row, as the inner loops read it. If its period divides a vector, one register holds it. */
typedef struct {
    const float *values;
    vf first;
} row;

INLINE row row_of(const float *values) { return (row){values, vf_load(values)}; }

INLINE vf row_at(row r, bool is_uniform, int64_t column, int v) {
    return is_uniform ? r.first : vf_load(r.values + column + v * LANES);
}

INLINE void store_mask(uint8_t *mask, int64_t element, uint64_t bits) {
    memcpy(mask + element / 8, &bits, QUAD / 8);
}

INLINE uint64_t load_mask(const uint8_t *mask, int64_t element) {
    uint64_t bits = 0;
    memcpy(&bits, mask + element / 8, QUAD / 8);
    return bits;
}

#endif
