#ifndef DNNB_RUNTIME_API_H
#define DNNB_RUNTIME_API_H

#include "dnnbench.h"

typedef struct {
    dnnb_kernel kernel;
    const void *args;
} dnnb_call;

/* Each task runs its calls in turn on one thread, so they can pass data in per-thread scratch.
 * A thread claims `grain` tasks at a time. A step ends before the next one starts. */
typedef struct {
    const dnnb_call *calls;
    int64_t call_count, tasks, grain;
} dnnb_step;

/* `claims` is zeroed memory of DNNB_CLAIM_BYTES for each step and thread. */
enum { DNNB_CLAIM_BYTES = 128 };

typedef struct {
    const dnnb_step *steps;
    int64_t step_count, threads;
    char *claims;
    uint64_t runs;
} dnnb_program;

typedef struct {
    int (*execute)(void *primitive, void *stream, int count, const void *arguments);
    int (*wait)(void *stream);
    void *primitive, *stream;
    const void *arguments;
    int argument_count, status;
} dnnb_onednn_call;

typedef struct {
    const char *start;
    int64_t bytes;
} dnnb_range;

/* Something to time. Its `cold` memory is evicted from the caches before each sample. */
typedef struct {
    void (*run)(void *context);
    void *context;
    const dnnb_range *cold;
    int64_t cold_count;
} dnnb_subject;

void dnnb_run_program(void *program);
void dnnb_run_onednn(void *call);
void dnnb_flush_subnormals(int threads, int enabled);

/* Takes samples of `calls` calls each, until there are `capacity` or `budget_ns` is spent, and at
 * least one. Stores the nanoseconds per call and returns the number of samples. */
int64_t dnnb_sample(const dnnb_subject *subject, int64_t calls, int64_t budget_ns, double *samples,
                    int64_t capacity);

#endif
