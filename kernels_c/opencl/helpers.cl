/* Small kernels around a convolution. Their sizes are arguments, so they are built once. */

/* For each output channel: what the source's zero points add to its sum through each tap, then
 * through all. The weights lie by output channel, input channel and tap. */
kernel void compensate(global const char *weights, global const int *zero_points, global uint *owed,
                       int outputs, int inputs, int taps, int row) {
    const size_t channel = get_global_id(0);
    weights += channel * inputs * taps;
    zero_points += channel / outputs * inputs;
    uint total = 0;
    for (size_t tap = 0; tap < (size_t)taps; tap++) {
        uint sum = 0;
        for (size_t input = 0; input < (size_t)inputs; input++)
            sum += (uint)weights[input * taps + tap] * (uint)zero_points[input];
        owed[tap * row + channel] = sum;
        total += sum;
    }
    owed[(size_t)taps * row + channel] = total;
}

/* Zeroes the padding of a blocked output, given as pairs of first byte and end. */
kernel void clear_padding(global uchar *dst, global const long *ranges) {
    const long first = ranges[2 * get_global_id(0)], end = ranges[2 * get_global_id(0) + 1];
    for (long at = first; at < end; at++)
        dst[at] = 0;
}

kernel void do_nothing(void) {}
