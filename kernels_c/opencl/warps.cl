/* The mma form. A warp multiplies BLOCKS blocks of 8 pixels by a panel of channels. Its lanes read
 * both factors in place, through the cache, AHEAD steps before they are needed.
 *
 * The words of all taps are numbered as one row. In a step, each lane of a quad takes LANE_WORDS
 * of them in a row: a sum has no order, so the weights are simply packed to match. They lie by
 * group, panel, step, pair of words, vector, half of the vector and lane. */
#include "mma.cl"
#include "reach.cl"
#include "slices.cl"

enum {
    BLOCKS = PIXELS / 2,
    PANELS = ITEMS / LANES,
    SLICE_WARPS = ITEMS * TILES / WARP,
    PAIRS = LANE_WORDS / 2,
    STEP_WORDS = QUAD * LANE_WORDS,
    SLICE_STEPS = STEPS / SLICES,
    STEP_LOADS = PAIRS * VECTORS * 2,
};

/* With BY_IMAGES the images of a pixel lie side by side, and are numbered so. */
INLINE pixel pixel_at(OFFSET number) {
    if (!BY_IMAGES)
        return numbered(number);
    pixel p = numbered(number / IMAGES);
    p.n = p.n ? IMAGES : number % IMAGES;
    return p;
}

INLINE pixel output_of(OFFSET first, int r) { return pixel_at(first + r / 2 * MMA_PIXELS + r % 2); }

typedef struct {
    uint2 data[BLOCKS][PAIRS];
    int4 weights[PAIRS][VECTORS][2];
} step_operands;

INLINE step_operands load_step(global const uchar *src, const reach *pixels, panel own, uint step,
                               uint in_quad) {
    const tensor layout = SRC;
    uint words[BLOCKS][LANE_WORDS];
    UNROLL
    for (int i = 0; i < LANE_WORDS; i += UNIT_WORDS) {
        /* Where no step spans two taps, the whole warp finds the tap once. Past the last word the
         * weights are zero, and any data will do. */
        enum { ALL_WORDS = TAPS * WORDS, IS_WHOLE = WORDS % STEP_WORDS == 0 };
        const uint in_step = in_quad * LANE_WORDS + i;
        uint word = step * STEP_WORDS + (IS_WHOLE ? 0 : in_step);
        if (STEPS * STEP_WORDS > ALL_WORDS)
            word = word < ALL_WORDS ? word : 0;
        const uint channel = own.group * INPUTS + 4 * (word % WORDS + (IS_WHOLE ? in_step : 0));
        const reach tap = reach_of_tap(layout, word / WORDS);
        const OFFSET shift = tap.offset + along(layout.c, channel);
        UNROLL
        for (int b = 0; b < BLOCKS; b++) {
            global const uchar *from = src + (OFFSET)(pixels[b].offset + shift);
            const bool is_real = !LEAVES_SOURCE || !(pixels[b].taps & tap.taps);
#if UNIT_WORDS == 1
            words[b][i] = is_real ? *(global const uint *)from : 0;
#else
            typedef JOIN(uint, UNIT_WORDS) unit;
            JOIN(vstore, UNIT_WORDS)(is_real ? *(global const unit *)from : (unit)0, 0, words[b]);
#endif
        }
    }
    step_operands loaded;
    global const int4 *weights = own.weights + step * STEP_LOADS * WARP;
    UNROLL
    for (int pair = 0; pair < PAIRS; pair++) {
        UNROLL
        for (int b = 0; b < BLOCKS; b++)
            loaded.data[b][pair] = (uint2)(words[b][2 * pair], words[b][2 * pair + 1]);
        UNROLL
        for (int i = 0; i < VECTORS * 2; i++)
            loaded.weights[pair][i / 2][i % 2] = weights[(pair * VECTORS * 2 + i) * WARP];
    }
    return loaded;
}

/* Each half of a vector takes one product, for two pixels. */
INLINE tile add_step(tile sums, step_operands loaded) {
    UNROLL
    for (int pair = 0; pair < PAIRS; pair++)
        UNROLL
    for (int v = 0; v < VECTORS; v++)
        UNROLL
    for (int b = 0; b < BLOCKS; b++) {
        const int4 even = sums.at[2 * b][v], odd = sums.at[2 * b + 1][v];
        const int4 low = add_products((int4)(even.x, odd.x, even.y, odd.y),
                                      loaded.weights[pair][v][0], loaded.data[b][pair]),
                   high = add_products((int4)(even.z, odd.z, even.w, odd.w),
                                       loaded.weights[pair][v][1], loaded.data[b][pair]);
        sums.at[2 * b][v] = (int4)(low.even, high.even);
        sums.at[2 * b + 1][v] = (int4)(low.odd, high.odd);
    }
    return sums;
}

/* Work-groups that read the same pixels are neighbours, so that these come from memory once. */
CONV_KERNEL IN_WARPS void convolve(CONV_PARAMETERS ROOM_PARAMETER) {
    const uint lane = get_local_id(0) % WARP, warp = get_local_id(0) / WARP % SLICE_WARPS,
               slice = SLICES > 1 ? get_local_id(0) / (SLICE_WARPS * WARP) : 0;
    const uint number = get_group_id(0) % (GROUPS * PANEL_SETS) * PANELS + warp % PANELS;
    const OFFSET strip = (uint)get_group_id(0) / (GROUPS * PANEL_SETS),
                 first = (strip * (SLICE_WARPS / PANELS) + warp / PANELS) * BLOCKS * MMA_PIXELS;
    const panel own = {
        GROUPS > 1 ? number / (PANEL_SETS * PANELS) : 0,
        number % (PANEL_SETS * PANELS) * PANEL_CHANNELS + lane / QUAD * WIDTH,
        (global const int4 *)weights + (OFFSET)number * STEPS * STEP_LOADS * WARP + lane,
    };
    const tensor layout = SRC;
    reach pixels[BLOCKS];
    UNROLL
    for (int b = 0; b < BLOCKS; b++)
        pixels[b] = reach_of_pixel(layout, pixel_at(first + b * MMA_PIXELS + lane / QUAD));

    const uint start = slice * SLICE_STEPS;
    tile sums = {0};
    step_operands ring[AHEAD];
    UNROLL
    for (int i = 0; i < AHEAD; i++)
        ring[i] = load_step(src, pixels, own, start + i, lane % QUAD);
    enum { ROUNDS = SLICE_STEPS / AHEAD, LAST = SLICE_STEPS % AHEAD };
    _Pragma("unroll 1") for (uint round = 1; round < ROUNDS; round++) {
        UNROLL
        for (int i = 0; i < AHEAD; i++) {
            sums = add_step(sums, ring[i]);
            ring[i] = load_step(src, pixels, own, start + round * AHEAD + i, lane % QUAD);
        }
    }
    UNROLL
    for (int i = 0; i < AHEAD + LAST; i++) {
        sums = add_step(sums, ring[i % AHEAD]);
        if (i < LAST)
            ring[i] = load_step(src, pixels, own, start + ROUNDS * AHEAD + i, lane % QUAD);
    }
    const ending e = {dst, factors, owed, operands};
    finish_slices(e, sums, first + lane % QUAD * 2, own, slice, warp * WARP + lane, ROOM);
}
