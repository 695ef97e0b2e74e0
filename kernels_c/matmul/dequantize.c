/* Takes the zero points off rows of A, and applies scales that vary along k. */
#include "matmul/matmul_api.h"
#include "simd/convert.h"

void matmul_dequantize(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const dequantize_args args = *(const dequantize_args *)raw;
    const int64_t first = task * args.rows_per_task;
    const int64_t from_item = type_bytes(args.from_type), to_item = type_bytes(args.to_type);
    for (int64_t row = first; row < min_i64(first + args.rows_per_task, args.rows); row++) {
        const char *from = args.from + args.from_rows[row];
        char *to = args.to + row * args.to_stride;
        for (int64_t start = 0, at = args.parameter_rows[row]; start < args.k;
             start += args.group, at++) {
            const vf scale = vf_splat(args.scales[at]), zero = vf_splat(args.zeros[at]);
            for (int64_t k = start, end = start + args.group; k < end; k += LANES) {
                const int64_t lanes = min_i64(LANES, end - k);
                const vf value = vf_load_as(args.from_type, from + k * from_item, lanes);
                vf_store_as(args.to_type, to + k * to_item, (value - zero) * scale, lanes);
            }
        }
    }
}
