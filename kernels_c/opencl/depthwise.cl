/* The depthwise variant. A work-item has one vector of channels for PIXELS pixels of a row, and a
 * work-group one block of 32 channels. The weights lie by block, tap and channel. */
#include "dot.cl"
#include "epilogue.cl"

typedef VECTOR(char) weight_bytes;

#if COLUMNS
/* The COLUMNS pixels that a row of the filter meets are loaded once, from LOWEST_SHIFT on. A dot
 * product with a single weight spares unpacking them. */
INLINE void add_taps(ints *sums, global const uchar *src, global const weight_bytes *weights,
                     OFFSET row, int first, int channel, int count) {
    const tensor layout = SRC;
    const int start = (BACKWARD ? first / STRIDE_W : first * STRIDE_W) + LOWEST_SHIFT;
    _Pragma("unroll 3") for (int first_tap = 0; first_tap < TAPS; first_tap += KERNEL_W) {
        pixel source = source_of(in_row(row, first), first_tap);
        uint words[COLUMNS];
        UNROLL
        for (int i = 0; i < COLUMNS; i++) {
            source.w = start + i;
            const bool is_real = (source.d | source.h) >= 0 && (uint)source.w < IN_W;
            words[i] =
                is_real ? as_uint(CONVERT(uchar, load_bytes(layout, src, source, channel, count)))
                        : 0;
        }
        UNROLL
        for (int tap = 0; tap < KERNEL_W; tap++) {
            const uint4 alone =
                as_uint(weights[(first_tap + tap) * ITEMS]) & (uint4)0xFF << (uint4)(0, 8, 16, 24);
            UNROLL
            for (int r = 0; r < PIXELS; r++) {
                const int shift = BACKWARD ? r + PADDING_W - tap * SPACING_W
                                           : r * STRIDE_W + tap * SPACING_W - PADDING_W;
                if (shift % PHASES == 0)
                    sums[r] =
                        add_dots(sums[r], words[shift / PHASES - LOWEST_SHIFT], as_int4(alone));
            }
        }
    }
}
#else
INLINE void add_taps(ints *sums, global const uchar *src, global const weight_bytes *weights,
                     OFFSET row, int first, int channel, int count) {
    const tensor layout = SRC;
    for (int tap = 0; tap < TAPS; tap++) {
        const ints weight = CONVERT(int, weights[tap * ITEMS]);
        UNROLL
        for (int r = 0; r < PIXELS; r++) {
            const pixel source = source_of(in_row(row, first + r), tap);
            if (is_inside(source))
                sums[r] += load_bytes(layout, src, source, channel, count) * weight;
        }
    }
}
#endif

ROUTINE void convolve_tile(global const uchar *src, global const uchar *weights,
                           const ending *given, OFFSET block, OFFSET tile, uint item) {
    enum { ROW_TILES = (OUT_W + PIXELS - 1) / PIXELS };
    const OFFSET row = tile / ROW_TILES;
    const int channel = (block * ITEMS + item) * WIDTH, first = tile % ROW_TILES * PIXELS;
    if (channel >= STORED_OUTPUTS || !exists(in_row(row, first)))
        return;
    global const weight_bytes *own =
        (global const weight_bytes *)weights + block * TAPS * ITEMS + item;

    ints sums[PIXELS];
    UNROLL
    for (int r = 0; r < PIXELS; r++)
        sums[r] = 0;
    const ending e = *given;
    const channels c = channels_at(e, 0, channel);
    if (STORED_OUTPUTS == OUTPUTS || c.count)
        add_taps(sums, src, own, row, first, channel, OUTPUTS % WIDTH == 0 ? WIDTH : c.count);
    UNROLL
    for (int r = 0; r < PIXELS; r++)
        finish(e, sums[r], in_row(row, first + r), c);
}

CONV_KERNEL void convolve(CONV_PARAMETERS) {
    const ending e = {dst, factors, owed, operands};
    const OFFSET block = get_group_id(0) / STRIPS, first_tile = get_group_id(0) % STRIPS * TILES;
    FOR_OWN(t, OWN_TILES) FOR_OWN(i, OWN_ITEMS) {
        convolve_tile(src, weights, &e, block, first_tile + tile_number(t), item_number(i));
    }
}
