/* Fills a dense tensor whose every row is the same sequence of runs from other tensors. */
#ifndef DNNB_RUNS_API_H
#define DNNB_RUNS_API_H

#include "dnnbench.h"

/* For row r, `length` adjacent elements begin at the address source + r * row_bytes. */
typedef struct {
    int64_t source, row_bytes, length;
} source_run;

/* It writes `count` elements from `first` on, which lies `skipped` elements into a run. */
typedef struct {
    int64_t first, count, row, run, skipped;
} runs_task;

/* Without `scales`, which has one for each run, the bytes are copied as they are. */
typedef struct {
    char *to;
    const source_run *runs;
    const float *scales;
    const runs_task *tasks;
    int64_t run_count;
    int32_t streams;
} runs_args;

void copy_runs(const void *args, int64_t task, int64_t thread);

#endif
