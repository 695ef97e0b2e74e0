/* How the memory-bound kernels read and write their tensors, by the numbers of the elements. */
#ifndef DNNB_LOOPS_TENSOR_H
#define DNNB_LOOPS_TENSOR_H

#define DNNB_MAY_FLUSH_BF16

#include "loops/map_api.h"
#include "simd/narrow.h"
#include "ukernel/quad.h"

/* The address of element 0, which for scratch lies before its memory, and so is no pointer. */
typedef uintptr_t origin;

INLINE origin origin_of(const task_tensor *tensor, dnnb_type type, int64_t task, int64_t thread) {
    const int64_t first = tensor->cuts ? tensor->cuts[task] : 0;
    return (origin)buffer_of(tensor->data, thread) - (origin)byte_offset(type, first);
}

INLINE char *element(dnnb_type type, origin tensor, int64_t at) {
    return (char *)(tensor + (origin)byte_offset(type, at));
}

INLINE vf load(dnnb_type type, origin tensor, int64_t at, int64_t lanes) {
    return vf_load_any(type, element(type, tensor, at), lanes);
}

INLINE void store(dnnb_type type, origin tensor, int64_t at, vf v, int64_t lanes) {
    vf_store_any(type, element(type, tensor, at), v, lanes);
}

INLINE bool starts_line(dnnb_type type, origin tensor, int64_t at) {
    return (origin)element(type, tensor, at) % CACHE_LINE == 0;
}

/* With `streams` a whole vector of f32 bypasses the caches, and must be aligned. */
INLINE void store_result(dnnb_type type, origin tensor, int64_t at, vf v, int64_t lanes,
                         bool streams) {
    if (type == DNNB_F32 && lanes == LANES && streams)
        vi_stream(element(type, tensor, at), (vi)v);
    else
        store(type, tensor, at, v, lanes);
}

INLINE vi first_lanes_mask(int64_t lanes) { return vi_lane_numbers() < (int32_t)lanes; }

#endif
