/* The rate of a GPU's dot product alone, or IN_MATRICES that of its tensor cores: CHAINS
 * independent sums that touch no memory. */
#include "dot.cl"
#if IN_MATRICES
#include "mma.cl"
#endif

kernel void dot_peak(global ints *results, uint seed, int steps) {
    ints sums[CHAINS];
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = (int)get_global_id(0) + i;
    for (int step = 0; step < steps; step++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
#if IN_MATRICES
            sums[i] = add_products(sums[i], (int4)seed, (uint2)seed);
#else
            /* Each sum is another's weights, so that no product can be hoisted. */
            sums[i] = add_dots(sums[i], seed, sums[(i + 1) % CHAINS]);
#endif
    }
    UNROLL
    for (int i = 1; i < CHAINS; i++)
        sums[0] += sums[i];
    results[get_global_id(0)] = sums[0];
}
