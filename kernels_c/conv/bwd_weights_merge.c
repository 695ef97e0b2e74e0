/* Adds up the copies of a gradient. */
#include "conv/bwd_weights_task.h"
#include "simd/simd.h"

void bwd_weights_merge(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const bwd_weights_copies *copies = raw;
    const int64_t first = task * BWD_WEIGHTS_MERGE_FLOATS;
    const int64_t end = min_i64(first + BWD_WEIGHTS_MERGE_FLOATS, copies->floats);
    float *total = copies->first;
    for (int64_t slice = 1; slice < copies->slices; slice++) {
        const float *part = copy_of(copies, slice);
        for (int64_t i = first; i < end; i += LANES)
            vf_store(total + i, vf_load(total + i) + vf_load(part + i));
    }
}
