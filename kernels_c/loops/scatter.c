/* DNNB_CHOSEN is the type of the recorded taps. Their numbers begin at 1, and 0 stands for none. */
#include "loops/tensor.h"
#include "loops/window_api.h"

void window_scatter(const void *raw, int64_t task, int64_t thread) {
    const scatter_args args = *(const scatter_args *)raw;
    const origin all = origin_of(&args.to, DNNB_F32, task, thread);
    for (int64_t plane = args.cuts[task]; plane < args.cuts[task + 1]; plane++) {
        float *to = memset(element(DNNB_F32, all, plane * args.to_plane), 0,
                           (size_t)args.to_plane * sizeof(float));
        for (int64_t i = 0, at = plane * args.from_plane; i < args.from_plane; i++, at++) {
            const int32_t tap =
                DNNB_CHOSEN == DNNB_U8 ? (uint8_t)args.chosen[at] : load_word(args.chosen + at * 4);
            if (tap)
                to[args.corners[i] + args.offsets[tap - 1]] += args.from[at];
        }
    }
}
