/* The minibatch-blocked variant. A tile is one pixel of PIXELS images, so all of it uses the same
 * taps. Their 32 channels lie side by side in ABx32a32b, and are read from there. */
#include "tile.cl"

enum { BLOCK_WORDS = 8, IMAGE_SETS = IMAGES / (TILES * PIXELS) };

ROUTINE void convolve_tile(global const uchar *src, global const ints *weights, const ending *given,
                           OFFSET number, int first_image, int group, int first_channel) {
    const tensor layout = SRC;
    pixel p = numbered(number);
    p.n = first_image;
    tile sums = {0};
    for (int tap = 0; tap < TAPS; tap++) {
        const pixel source = source_of(p, tap);
        if (!is_inside(source))
            continue;
        global const uchar *from = src + pixel_offset(layout, source);
        for (int first_word = 0; first_word < WORDS; first_word += BLOCK_WORDS) {
            global const uint *data =
                (global const uint *)(from + along(layout.c, group * INPUTS + 4 * first_word));
            global const ints *step = weights_at(weights, tap, first_word);
#ifdef SUB_GROUP_READS
            uint shared[PIXELS * BLOCK_WORDS / LANES];
            UNROLL
            for (int i = 0; i < PIXELS * BLOCK_WORDS / LANES; i++)
                shared[i] = intel_sub_group_block_read(data + i * LANES);
            UNROLL
            for (int word = 0; word < BLOCK_WORDS; word++, step += STEP_VECTORS) {
                MULTIPLY_TILE(sums, step,
                              intel_sub_group_shuffle(shared[(r * BLOCK_WORDS + word) / LANES],
                                                      (r * BLOCK_WORDS + word) % LANES));
            }
#else
            uint parts[PIXELS * BLOCK_WORDS * PARTS] __attribute__((aligned(32)));
            UNROLL
            for (int i = 0; i < PIXELS * BLOCK_WORDS / 4; i++)
                ((four_word_parts *)parts)[i] = parts_of_four(((global const uint4 *)data)[i]);
            STEP_LOOP
            for (int part = 0; part < BLOCK_WORDS * PARTS; part++, step += STEP_VECTORS) {
                MULTIPLY_TILE(sums, step, parts[r * BLOCK_WORDS * PARTS + part]);
            }
#endif
        }
    }
    const ending e = *given;
    FINISH_TILE(e, sums, ((pixel){p.n + r, p.d, p.h, p.w, p.place}), group, first_channel);
}

TILE_KERNEL void convolve(CONV_PARAMETERS) {
    const OFFSET strip = get_group_id(0) % STRIPS;
    const ending e = {dst, factors, owed, operands};
    FOR_OWN(i, OWN_ITEMS) FOR_OWN(t, OWN_TILES) {
        const panel own = own_panel(weights, get_group_id(0) / STRIPS, item_number(i));
        const int first_image = (strip % IMAGE_SETS * TILES + tile_number(t)) * PIXELS;
        convolve_tile(src, own.weights, &e, strip / IMAGE_SETS, first_image, own.group,
                      own.first_channel);
    }
}
