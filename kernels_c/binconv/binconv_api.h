/* Binary convolution. Values are +1 and -1, stored as the bits 1 and 0, 32 channels to a word.
 * An output is the number of products less twice the number of bits that differ.
 *
 * Where the ISA counts bits, conv_gemm does the work. Elsewhere binconv_nibbles does: each four
 * source bits become a 16-byte table of their distance from every nibble, and one shuffle by a
 * vector of weight nibbles then serves as many output channels as the vector has bytes. */
#ifndef DNNB_BINCONV_API_H
#define DNNB_BINCONV_API_H

#include "dnnbench.h"

/* Dense pixels of `groups` times `channels` channels. A task takes `pixels_per_task` of them. */
typedef struct {
    const char *from;
    char *to;
    int64_t from_stride, to_stride, pixels, pixels_per_task, groups, channels;
} bits_args;

/* Starts each group at a new word, and clears the unused bits. */
void bits_align(const void *args, int64_t task, int64_t thread);

/* Likewise, but writes each nibble's table. */
void bits_to_tables(const void *args, int64_t task, int64_t thread);

/* Packs bytes of +1 and -1, of one group. */
void bits_pack(const void *args, int64_t task, int64_t thread);

/* Takes conv_args with one chunk. A short panel is stored as f32, with no post-op. */
void binconv_nibbles(const void *args, int64_t task, int64_t thread);

#endif
