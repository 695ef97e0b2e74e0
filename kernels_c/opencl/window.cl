/* Which source pixel an output pixel reads for a tap. Going backward, the source is diff_dst.
 *
 * Each axis has its sizes IN_x and OUT_x, and KERNEL_x taps that lie SPACING_x apart. */
#include "tensor.cl"

enum { TAPS = KERNEL_D * KERNEL_H * KERNEL_W, OUTSIDE = -1 };

/* Going backward, outputs a stride apart use the same taps, and read neighbouring sources. */
enum { PHASES = BACKWARD ? STRIDE_W : 1, SOURCE_STEP = BACKWARD ? 1 : STRIDE_W };
enum { SKIPS_TAPS = BACKWARD ? STRIDE_D + STRIDE_H + STRIDE_W > 3 : 0 };

/* Whether any tap of any output lies outside the source. */
#define LEAVES_ALONG(x)                                                                            \
    (BACKWARD ? KERNEL_##x > 1 || STRIDE_##x > 1 || PADDING_##x != 0 || OUT_##x > IN_##x           \
              : PADDING_##x > 0 ||                                                                 \
                    (OUT_##x - 1) * STRIDE_##x + (KERNEL_##x - 1) * SPACING_##x - PADDING_##x >=   \
                        IN_##x)
enum { LEAVES_SOURCE = LEAVES_ALONG(D) | LEAVES_ALONG(H) | LEAVES_ALONG(W) };

INLINE int source_along(int out, int reach, int padding, int stride, int size) {
    const int scaled = BACKWARD ? out + padding - reach : out * stride + reach - padding;
    if (BACKWARD && scaled % stride)
        return OUTSIDE;
    const int at = BACKWARD ? scaled / stride : scaled;
    return (uint)at < (uint)size ? at : OUTSIDE;
}

INLINE pixel source_of(pixel out, uint tap) {
    const int d = tap / (KERNEL_H * KERNEL_W), h = tap / KERNEL_W % KERNEL_H, w = tap % KERNEL_W;
    const pixel source = {
        out.n,
        source_along(out.d, d * SPACING_D, PADDING_D, STRIDE_D, IN_D),
        source_along(out.h, h * SPACING_H, PADDING_H, STRIDE_H, IN_H),
        source_along(out.w, w * SPACING_W, PADDING_W, STRIDE_W, IN_W),
        0,
    };
    return source;
}

INLINE bool is_inside(pixel source) { return (source.d | source.h | source.w) >= 0; }

/* Rows are numbered through all images. */
INLINE pixel in_row(OFFSET row, int w) {
    const pixel p = {row / (OUT_D * OUT_H), row / OUT_H % OUT_D, row % OUT_H, w,
                     row % (OUT_D * OUT_H) * OUT_W + w};
    return p;
}

INLINE pixel numbered(OFFSET number) {
    const OFFSET places = (OFFSET)OUT_D * OUT_H * OUT_W, place = number % places;
    const pixel p = {number / places, place / OUT_W / OUT_H, place / OUT_W % OUT_H, place % OUT_W,
                     place};
    return p;
}

INLINE bool exists(pixel out) { return out.n < IMAGES && out.w < OUT_W; }
