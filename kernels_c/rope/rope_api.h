/* Rotary embedding: the first `turned` elements of each head turn in pairs, by its position's
 * angles.
 *
 * `table` has `turned` floats for each position, which lie as the pairs do: the cosine in the place
 * of the first element, and the sine in that of the second. Offsets and strides are bytes. */
#ifndef DNNB_ROPE_API_H
#define DNNB_ROPE_API_H

#include "dnnbench.h"

/* Two nested loops over heads. Their few positions keep their part of the table in cache. */
typedef struct {
    int64_t data, table, outer, inner;
} rope_task;

typedef struct {
    int64_t data, table;
} rope_stride;

typedef struct {
    const char *from, *table;
    char *to;
    const rope_task *tasks;
    rope_stride outer, inner;
    int64_t size, turned, ahead;
} rope_args;

void rope_heads(const void *args, int64_t task, int64_t thread);

#endif
