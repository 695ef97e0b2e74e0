/* A weighted sum of dense tensors in one order, in a single pass. */
#ifndef DNNB_SUM_API_H
#define DNNB_SUM_API_H

#include "dnnbench.h"

typedef struct {
    const char *data;
    dnnb_type type;
    float scale;
} sum_term;

/* Task t takes the elements from cuts[t] to cuts[t + 1]. */
typedef struct {
    const sum_term *terms;
    char *to;
    const int64_t *cuts;
    int64_t term_count;
    int32_t streams;
} sum_args;

void sum_terms(const void *args, int64_t task, int64_t thread);

#endif
