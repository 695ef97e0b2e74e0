/* A source's place as the sum of a part for the output pixel and a part for the tap, so that a load
 * costs one addition and one test. The spatial dimensions must have no blocks.
 *
 * `taps` has a bit for each tap along each axis. A tap has its own three, and a pixel those that
 * miss the source. An offset alone may wrap around, but not the sum of two that have no bit in
 * common. */
#include "window.cl"

typedef struct {
    OFFSET offset;
    uint taps;
} reach;

enum { FIRST_BIT_W = 0, FIRST_BIT_H = KERNEL_W, FIRST_BIT_D = KERNEL_W + KERNEL_H };

INLINE int floor_div(int x, int by) { return (x < 0 ? x - by + 1 : x) / by; }

INLINE reach pixel_along(dimension dim, int out, int count, int spacing, int padding, int stride,
                         int size) {
    const int start = BACKWARD ? floor_div(out + padding, stride) : out * stride - padding;
    reach own = {(OFFSET)start * dim.outer, 0};
    UNROLL
    for (int tap = 0; tap < count; tap++)
        own.taps |= (uint)(source_along(out, tap * spacing, padding, stride, size) < 0) << tap;
    return own;
}

/* A pixel past the last reads that of the first image, and is never stored. */
INLINE reach reach_of_pixel(tensor t, pixel out) {
    const reach d = pixel_along(t.d, out.d, KERNEL_D, SPACING_D, PADDING_D, STRIDE_D, IN_D),
                h = pixel_along(t.h, out.h, KERNEL_H, SPACING_H, PADDING_H, STRIDE_H, IN_H),
                w = pixel_along(t.w, out.w, KERNEL_W, SPACING_W, PADDING_W, STRIDE_W, IN_W);
    const reach own = {
        along(t.n, out.n < IMAGES ? out.n : 0) + d.offset + h.offset + w.offset,
        d.taps << FIRST_BIT_D | h.taps << FIRST_BIT_H | w.taps << FIRST_BIT_W,
    };
    return own;
}

INLINE OFFSET tap_along(dimension dim, uint distance, uint stride) {
    return (BACKWARD ? -(OFFSET)(distance / stride) : distance) * dim.outer;
}

INLINE reach reach_of_tap(tensor t, uint tap) {
    tap = TAPS > 1 ? tap : 0;
    const uint d = KERNEL_D > 1 ? tap / (KERNEL_H * KERNEL_W) : 0,
               h = (tap - d * KERNEL_H * KERNEL_W) / KERNEL_W, w = tap % KERNEL_W;
    const reach own = {
        tap_along(t.d, d * SPACING_D, STRIDE_D) + tap_along(t.h, h * SPACING_H, STRIDE_H) +
            tap_along(t.w, w * SPACING_W, STRIDE_W),
        1U << (FIRST_BIT_D + d) | 1U << (FIRST_BIT_H + h) | 1U << (FIRST_BIT_W + w),
    };
    return own;
}
