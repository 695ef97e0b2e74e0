/* The product of NVIDIA's tensor cores: 16 channels by 8 pixels, over 8 words. A warp's lanes hold
 * the three matrices together, in 8 quads of 4.
 *
 * Lane t of quad g has words t and t + 4: of pixel g in `data`, and of channels g and g + 8 in
 * `weights`, with the channels in turns. It gets these channels' sums for pixels 2t and 2t + 1,
 * with the pixels in turns. */
#include "dot.cl"

enum { WARP = 32, QUAD = 4, MMA_PIXELS = 8 };

#if HAS_MMA
#if SRC_IS_SIGNED
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
#else
#define MMA "mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32"
#endif
#define IN_WARPS

INLINE int4 add_products(int4 sums, int4 weights, uint2 data) {
    int a = sums.x, b = sums.y, c = sums.z, d = sums.w;
    __asm__ volatile(MMA " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+r"(a), "+r"(b), "+r"(c), "+r"(d)
                     : "r"(weights.x), "r"(weights.y), "r"(weights.z), "r"(weights.w), "r"(data.x),
                       "r"(data.y));
    return (int4)(a, b, c, d);
}
#else
/* The same from shuffles, so that the kernel can be checked without such a GPU. */
#define IN_WARPS __attribute__((intel_reqd_sub_group_size(WARP)))

static __attribute__((noinline)) int4 add_products(int4 sums, int4 weights, uint2 data) {
    const uint lane = get_sub_group_local_id();
    for (uint t = 0; t < QUAD; t++) {
        const int4 own = intel_sub_group_shuffle(weights, lane / QUAD * QUAD + t);
        const uint2 even = intel_sub_group_shuffle(data, lane % QUAD * 2 * QUAD + t),
                    odd = intel_sub_group_shuffle(data, (lane % QUAD * 2 + 1) * QUAD + t);
        sums.even = add_dots(add_dots(sums, even.x, own.xxyy), even.y, own.zzww).even;
        sums.odd = add_dots(add_dots(sums, odd.x, own.xxyy), odd.y, own.zzww).odd;
    }
    return sums;
}
#endif
