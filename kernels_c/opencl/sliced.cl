/* The lanes form, for a source whose channels lie in runs of 16. Work-items read both factors in
 * place, through the cache, so none waits for another until its sums are complete. */
#include "slices.cl"

enum {
    UNIT_WORDS = 4,
    UNITS = WORDS / UNIT_WORDS,
    SLICE_UNITS = (UNITS + CHANNEL_SLICES - 1) / CHANNEL_SLICES,
    /* Whether a tile may have both pixels and padding under one tap. */
    MIXES_PADDING = BY_IMAGES ? 0 : LEAVES_SOURCE,
};

/* INTERLEAVED tiles take pixels in turns, so that neighbouring work-items touch the same lines.
 * With BY_IMAGES a tile is one pixel of several images. */
INLINE pixel output_of(OFFSET tile, int r) {
    const OFFSET first = tile / INTERLEAVED * INTERLEAVED * PIXELS + tile % INTERLEAVED;
    if (!BY_IMAGES)
        return numbered(first + r * INTERLEAVED);
    pixel p = numbered(first / IMAGES);
    p.n = p.n ? IMAGES : first % IMAGES + r * INTERLEAVED;
    return p;
}

INLINE void add_tap(tile *kept, global const uchar *src, panel own, OFFSET number, int tap,
                    int first_unit) {
    const tensor layout = SRC;
    OFFSET offsets[PIXELS];
    bool is_real[PIXELS], has_any = false;
    UNROLL
    for (int r = 0; r < PIXELS; r++) {
        const pixel source = source_of(output_of(number, r), tap);
        is_real[r] = is_inside(source) && source.n < IMAGES;
        offsets[r] = is_real[r] ? pixel_offset(layout, source) : 0;
        has_any |= is_real[r];
    }
    if (!has_any)
        return;
    tile sums = *kept;
    _Pragma("unroll 2") for (int i = 0; i < SLICE_UNITS; i++) {
        const int first_word = (first_unit + i) * UNIT_WORDS;
        if (UNITS % CHANNEL_SLICES != 0 && first_word >= WORDS)
            break;
        global const uchar *from = src + along(layout.c, own.group * INPUTS + 4 * first_word);
        global const ints *step = weights_at(own.weights, tap, first_word);
        uint4 data[PIXELS];
        UNROLL
        for (int r = 0; r < PIXELS; r++)
            data[r] = !MIXES_PADDING || is_real[r] ? *(global const uint4 *)(from + offsets[r]) : 0;
        MULTIPLY_TILE(sums, step, data[r].x);
        MULTIPLY_TILE(sums, step + STEP_VECTORS, data[r].y);
        MULTIPLY_TILE(sums, step + 2 * STEP_VECTORS, data[r].z);
        MULTIPLY_TILE(sums, step + 3 * STEP_VECTORS, data[r].w);
    }
    *kept = sums;
}

CONV_KERNEL void convolve(CONV_PARAMETERS ROOM_PARAMETER) {
    const uint slice = SLICES > 1 ? get_local_id(1) / TILES : 0,
               tile_in_group = get_local_id(1) % TILES;
    const OFFSET number = get_group_id(0) % STRIPS * TILES + tile_in_group;
    const panel own = own_panel(weights, get_group_id(0) / STRIPS, get_local_id(0));
    const ending e = {dst, factors, owed, operands};

    tile sums = {0};
    _Pragma("unroll 1") for (int tap = slice / CHANNEL_SLICES; tap < TAPS; tap += TAP_SLICES)
        add_tap(&sums, src, own, number, tap, slice % CHANNEL_SLICES * SLICE_UNITS);
    finish_slices(e, sums, number, own, slice, tile_in_group * ITEMS + get_local_id(0), ROOM);
}
