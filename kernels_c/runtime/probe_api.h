#ifndef DNNB_PROBE_API_H
#define DNNB_PROBE_API_H

#include "dnnbench.h"

/* A burst is this many steps, each of this many vector multiply-adds. It takes some 20
 * microseconds, so most bursts escape the scheduler however busy the machine is. */
enum { PROBE_BURST_STEPS = 8000, PROBE_OPERATIONS = 12 };

/* The burst of a matrix unit has this many times the work. */
enum { PROBE_MATRIX_FACTOR = 8 };

/* probe_read and probe_copy pass `iterations` times over `bytes` for each task. probe_compute runs
 * that many bursts, and leaves the shortest one's nanoseconds at the start of its part of `to`. */
typedef struct {
    const char *from;
    char *to;
    int64_t bytes, iterations, streams;
} probe_args;

void probe_compute(const void *args, int64_t task, int64_t thread);
void probe_read(const void *args, int64_t task, int64_t thread);
void probe_copy(const void *args, int64_t task, int64_t thread);

#endif
