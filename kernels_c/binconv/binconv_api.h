/* Binary convolution. Values are +1 and -1, stored as the bits 1 and 0, 32 channels to a word.
 * An output is the number of products less twice the number of bits that differ. conv_gemm
 * computes it, from words or from the tables of ukernel/brgemm_nibbles.c. */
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

#endif
