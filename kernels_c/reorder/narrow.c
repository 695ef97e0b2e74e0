/* Converts a whole tensor of a narrow type, in the order of its memory. */
#include "simd/narrow.h"
#include "reorder/reorder_api.h"

INLINE void convert(const narrow_args *args, int64_t first, int64_t lanes) {
    if (args->widens) {
        const vi values =
            load_any(DNNB_NARROW, args->narrow + byte_offset(DNNB_NARROW, first), lanes);
        store_narrowed(args->wide_type, args->wide + first * type_bytes(args->wide_type), values,
                       lanes);
    } else if (is_minifloat(DNNB_NARROW)) {
        const vf values = vf_load_as(DNNB_F32, args->wide + first * type_bytes(DNNB_F32), lanes);
        vf_store_any(DNNB_NARROW, args->narrow + byte_offset(DNNB_NARROW, first), values, lanes);
    }
}

void reorder_narrow(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const narrow_args args = *(const narrow_args *)raw;
    int64_t first = task * NARROW_TASK_ELEMENTS;
    const int64_t end = min_i64(first + NARROW_TASK_ELEMENTS, args.elements);
    for (; first + LANES <= end; first += LANES)
        convert(&args, first, LANES);
    if (first < end)
        convert(&args, first, end - first);
}
