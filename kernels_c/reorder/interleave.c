#include "reorder/reorder_api.h"
#include "simd/convert.h"

/* Where vector c of a step lies, and how many of its lanes `pixels` of them fill. */
INLINE int64_t offset_of(const interleave_args *args, bool is_planar, int64_t first, int c) {
    return is_planar ? c * args->pixels + first : first * args->channels + c * LANES;
}

INLINE int64_t lanes_of(const interleave_args *args, bool is_planar, int64_t pixels, int c) {
    return is_planar || pixels == LANES ? pixels
                                        : min_i64(LANES, pixels * args->channels - c * LANES);
}

INLINE void step(dnnb_type from_type, dnnb_type to_type, const interleave_args *args, int64_t image,
                 int64_t first, int64_t pixels) {
    vi loaded[INTERLEAVED_CHANNELS] = {{0}, {0}, {0}, {0}};
    UNROLL
    for (int c = 0; c < INTERLEAVED_CHANNELS; c++) {
        const int64_t at = image + offset_of(args, args->from_planes, first, c);
        const int64_t lanes = lanes_of(args, args->from_planes, pixels, c);
        if (c < args->channels && lanes > 0)
            loaded[c] = load_widened(from_type, args->from + at * type_bytes(from_type), lanes);
    }
    for (int c = 0; c < args->channels; c++) {
        const vi picks = vi_load(args->picks + c * LANES);
        const vi v = vi_select(picks < 2 * LANES, vi_pick(loaded[0], loaded[1], picks),
                               vi_pick(loaded[2], loaded[3], picks));
        const int64_t at = image + offset_of(args, !args->from_planes, first, c);
        const int64_t lanes = lanes_of(args, !args->from_planes, pixels, c);
        if (lanes > 0)
            store_narrowed(to_type, args->to + at * type_bytes(to_type), v, lanes);
    }
}

INLINE void interleave_as(dnnb_type from_type, dnnb_type to_type, interleave_args args,
                          interleave_task task) {
    const int64_t image = task.image * args.channels * args.pixels;
    for (; task.first + LANES <= task.end; task.first += LANES)
        step(from_type, to_type, &args, image, task.first, LANES);
    if (task.first < task.end)
        step(from_type, to_type, &args, image, task.first, task.end - task.first);
}

void reorder_interleave(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const interleave_args *args = raw;
    if (args->from_type == DNNB_S32)
        interleave_as(DNNB_S32, DNNB_S32, *args, args->tasks[task]);
    else
        interleave_as(args->from_type, args->to_type, *args, args->tasks[task]);
}
