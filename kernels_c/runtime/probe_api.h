#ifndef DNNB_PROBE_API_H
#define DNNB_PROBE_API_H

#include "dnnbench.h"

/* One iteration of probe_compute is this many of the tile's multiply-add vector operations. */
enum { PROBE_OPERATIONS = 12 };

/* probe_read and probe_copy pass `iterations` times over `bytes` for each task. */
typedef struct {
    const char *from;
    char *to;
    int64_t bytes, iterations, streams;
} probe_args;

void probe_compute(const void *args, int64_t task, int64_t thread);
void probe_read(const void *args, int64_t task, int64_t thread);
void probe_copy(const void *args, int64_t task, int64_t thread);

#endif
