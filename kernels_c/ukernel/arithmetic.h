/* The multiply-add that a tile is built for. Each consumes one 32-bit word of data and of weights
 * per lane, so the loops and tables around it count in words, whatever the type. */
#ifndef DNNB_ARITHMETIC_H
#define DNNB_ARITHMETIC_H

#include "simd/simd.h"

enum { WORD_BYTES = 4 };

#if defined(DNNB_ARITHMETIC_F32) || defined(DNNB_ARITHMETIC_BF16)
#define ACCUMULATES_FLOATS 1
typedef vf accumulator;
#else
#define ACCUMULATES_FLOATS 0
typedef vi accumulator;
#endif

#ifdef DNNB_ARITHMETIC_F32
typedef vf word_vector;
INLINE word_vector load_words(const void *from) { return vf_load(from); }
INLINE word_vector broadcast_word(const void *from) { return vf_broadcast(from); }
#else
typedef vi word_vector;
INLINE word_vector load_words(const void *from) { return vi_load(from); }
#ifdef DNNB_ARITHMETIC_NIBBLES /* The exception: a word is a 16-byte table, and a lane a byte. */
INLINE word_vector broadcast_word(const void *from) { return vb_load_table(from); }
#else
INLINE word_vector broadcast_word(const void *from) { return vi_broadcast(from); }
#endif
#endif

INLINE word_vector shared_by(word_vector loaded, int uses) {
    return (word_vector)vi_shared_by((vi)loaded, uses);
}

INLINE accumulator add_sums(accumulator a, accumulator b) {
#if ACCUMULATES_FLOATS
    return a + b;
#else
    return vi_add(a, b);
#endif
}

INLINE accumulator multiply_add(accumulator sum, word_vector data, word_vector weights) {
#if defined(DNNB_ARITHMETIC_F32)
    sum = vf_fma_in_place(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_BF16)
    sum = vf_dot_bf16(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_S16)
    sum = vi_dot_s16_in_place(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_DOT8) && defined(SIMD_HAS_DOT_8_IN_PLACE)
    sum = vi_dot_8_in_place(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_DOT8)
    sum = vi_dot_8(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_SATURATING)
    sum = vi_dot_8_saturating_in_place(sum, data, weights);
#elif defined(DNNB_ARITHMETIC_BITS)
    sum = vi_count_bits_in_place(sum, data ^ weights);
#elif defined(DNNB_ARITHMETIC_NIBBLES)
    sum = vb_add_lookup_in_place(sum, data, weights);
#endif
    PIN(sum);
    return sum;
}

INLINE void multiply_add_twice(accumulator *sums, word_vector data, const word_vector *weights) {
#if defined(SIMD_HAS_TWICE) && defined(DNNB_ARITHMETIC_S16) && !defined(SIMD_HAS_DOT_8)
    vi_dot_s16_twice(sums, data, weights);
#elif defined(SIMD_HAS_TWICE) && defined(DNNB_ARITHMETIC_SATURATING)
    vi_dot_8_saturating_twice(sums, data, weights);
#elif defined(SIMD_HAS_TWICE) && defined(DNNB_ARITHMETIC_NIBBLES)
    vb_add_lookup_twice(sums, data, weights);
#else
    sums[0] = multiply_add(sums[0], data, weights[0]);
    sums[1] = multiply_add(sums[1], data, weights[1]);
#endif
}

#endif
