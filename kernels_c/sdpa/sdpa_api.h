/* Attention with a running softmax, which never holds more than one block of scores.
 *
 * A row is one query of one head. Those of all heads that share their keys form one list, query by
 * query, so the keys are read once for them. Offsets and strides are bytes. */
#ifndef DNNB_SDPA_API_H
#define DNNB_SDPA_API_H

#include "dnnbench.h"

/* K or V of one head. Its lines are adjacent in memory: each is one key, or else one element of all
 * keys. `size` counts a key's elements. */
typedef struct {
    const char *data;
    int64_t line_bytes, size;
    int32_t has_key_lines;
} sdpa_matrix;

/* The first five say where its head begins in each tensor. `slot` is that of its first row in
 * `statistics` or `parts`; going backward, `sums` is where its own gradients of K and V begin. */
typedef struct {
    int64_t q, k, v, dst, mask, first_row, rows, first_key, end_key, slot, sums;
} sdpa_task;

/* Of a row's scores: the largest, and the sum of their exponentials with that taken off. */
typedef struct {
    float maximum, sum;
} sdpa_statistics;

/* Row r sees the keys from firsts[r] up to ends[r]. The tables go on past the last row, to a whole
 * panel, with rows that see none. `block` keys are taken at a time. Without softcap, `cap` is 0. */
typedef struct {
    const char *q, *mask;
    char *dst;
    sdpa_matrix k, v;
    const int64_t *q_rows, *dst_rows, *mask_rows;
    const int32_t *firsts, *ends;
    const sdpa_task *tasks;
    int64_t block;
    float scale, cap;
    /* Each is a thread's own. */
    dnnb_buffer queries, results, panels, keys, values, scores, biases;
    sdpa_statistics *statistics;
    /* For few rows: the results of `part_count` ranges of keys, each followed by its statistics. */
    char *parts;
    int64_t part_bytes, part_count;
} sdpa_args;

/* Many rows lie along the lanes, in panels. So the softmax needs no sum across lanes, and both
 * products broadcast single values of K and V, which may then have any layout. */
void sdpa_forward(const void *args, int64_t task, int64_t thread);

/* Few rows take their vectors straight from K and V. A head's keys may be cut into parts. */
void sdpa_part(const void *args, int64_t task, int64_t thread);
void sdpa_merge(const void *args, int64_t head, int64_t thread);

/* The scores are computed again, `chunk` rows at a time. A task sums the gradients of K and V over
 * its rows, in f32: a line of `sum_bytes` for each key, with that of V from `value_sums` on. */
typedef struct {
    sdpa_args forward;
    const char *diff_dst;
    char *diff_q, *sums;
    dnnb_buffer gradients, slopes, query_rows, gradient_rows;
    int64_t chunk, key_count, sum_bytes, value_sums;
} sdpa_backward_args;

void sdpa_backward(const void *args, int64_t task, int64_t thread);

/* Adds up `count` tasks' sums, `stride` apart, for some keys of one head. */
typedef struct {
    int64_t from, to, keys;
} sdpa_sum_task;

typedef struct {
    const char *from;
    char *to;
    const sdpa_sum_task *tasks;
    int64_t from_line, to_line, size, count, stride;
    dnnb_type type;
} sdpa_sum_args;

void sdpa_add_sums(const void *args, int64_t task, int64_t thread);

#endif
