/* The yardstick for the other variants: one output for each work-item, and no blocking. The weights
 * lie by output channel, tap and input channel, so on axb data the inner loop reads in order. */
#include "epilogue.cl"

CONV_KERNEL void convolve(CONV_PARAMETERS) {
    const tensor layout = SRC;
    const OFFSET channel = get_global_id(0) % (GROUPS * OUTPUTS), group = channel / OUTPUTS;
    const pixel p = numbered(get_global_id(0) / (GROUPS * OUTPUTS));
    if (!exists(p))
        return;
    int sum = 0;
    for (int tap = 0; tap < TAPS; tap++) {
        const pixel source = source_of(p, tap);
        if (!is_inside(source))
            continue;
        global const SRC_SCALAR *data =
            (global const SRC_SCALAR *)src + pixel_offset(layout, source);
        global const char *own = (global const char *)weights + (channel * TAPS + tap) * INPUTS;
        for (int input = 0; input < INPUTS; input++)
            sum += data[along(layout.c, group * INPUTS + input)] * own[input];
    }
    const ending e = {dst, factors, owed, operands};
    finish(e, sum, p, channels_at(e, group, channel % OUTPUTS));
}
