/* Sums of a gradient that take no products: of its copies, and of the bias. */
#include "conv/bwd_weights_task.h"
#include "simd/convert.h"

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

INLINE void sum_pixels(dnnb_type type, const bwd_weights_bias_args *args, int64_t task) {
    enum { CHAINS = 4 };
    const int64_t tasks = args->sums.slices, end = args->pixel_count * (task + 1) / tasks;
    for (int64_t i = 0; i < args->piece_count; i++) {
        const bwd_weights_piece piece = args->pieces[i];
        const char *from = args->diff_dst + piece.offset;
        vf sums[CHAINS] = {{0}, {0}, {0}, {0}};
        int64_t pixel = args->pixel_count * task / tasks;
        for (; pixel + CHAINS <= end; pixel += CHAINS) {
            UNROLL
            for (int chain = 0; chain < CHAINS; chain++)
                sums[chain] += vf_load_as(type, from + args->pixels[pixel + chain], piece.lanes);
        }
        for (; pixel < end; pixel++)
            sums[0] += vf_load_as(type, from + args->pixels[pixel], piece.lanes);
        vf_store_as(DNNB_F32, copy_of(&args->sums, task) + piece.lane,
                    sums[0] + sums[1] + sums[2] + sums[3], piece.lanes);
    }
}

void bwd_weights_bias(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const bwd_weights_bias_args *args = raw;
    if (args->type == DNNB_F32)
        sum_pixels(DNNB_F32, args, task);
    else if (args->type == DNNB_BF16)
        sum_pixels(DNNB_BF16, args, task);
    else
        sum_pixels(DNNB_F16, args, task);
}
