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

/* A kernel whose tasks are those of several steps. */
typedef struct {
    int64_t branch, task;
} dnnb_branch_task;

typedef struct {
    const dnnb_step *branches;
    const dnnb_branch_task *tasks;
} dnnb_branches;

void run_branch(const void *args, int64_t task, int64_t thread);

/* `claims` is zeroed memory of DNNB_CLAIM_BYTES for each step and thread. */
enum { DNNB_CLAIM_BYTES = 128 };

typedef struct {
    const dnnb_step *steps;
    int64_t step_count, threads;
    char *claims;
    uint64_t runs;
} dnnb_program;

/* dnnl_primitive_execute and its arguments. Further calls may follow. */
typedef struct dnnb_onednn_call {
    int (*execute)(void *primitive, void *stream, int count, const void *arguments);
    int (*wait)(void *stream);
    void *primitive, *stream;
    const void *arguments;
    int argument_count, status;
    struct dnnb_onednn_call *next;
} dnnb_onednn_call;

/* dnnl_graph_compiled_partition_execute and its arguments. The result follows the inputs. */
typedef struct {
    int (*execute)(void *partition, void *stream, uint64_t input_count, void **inputs,
                   uint64_t output_count, void **outputs);
    int (*wait)(void *stream);
    void *partition, *stream, **tensors;
    int input_count, status;
} dnnb_onednn_graph_call;

/* ggml_backend_graph_compute and its arguments. The first failure stays in `status`. */
typedef struct {
    int (*compute)(void *backend, void *graph);
    void *backend, *graph;
    int status;
} dnnb_ggml_call;

/* OrtApi's RunWithBinding and its arguments. The first failure stays in `status`. */
typedef struct {
    void *(*run)(void *session, const void *options, const void *binding);
    void *session, *options, *binding, *status;
} dnnb_onnxruntime_call;

typedef struct {
    int (*infer)(void *request);
    void *request;
    int status;
} dnnb_openvino_call;

typedef struct {
    const char *start;
    int64_t bytes;
} dnnb_range;

typedef struct {
    unsigned char *address;
    unsigned char value;
} dnnb_patch;

/* Something to time. Before each sample its `cold` memory is evicted from the caches, and then its
 * `warm` memory is read. Unless `patches` is NULL, they are stored, and a last sample follows. */
typedef struct {
    void (*run)(void *context);
    void *context;
    const dnnb_range *cold, *warm;
    const dnnb_patch *patches;
    int64_t cold_count, warm_count, patch_count;
} dnnb_subject;

/* `parallel` is libgomp's GOMP_parallel, which the OpenMP libraries of LLVM and Intel have too.
 * Without it, the team is the calling thread. */
typedef struct {
    void (*parallel)(void (*work)(void *), void *context, unsigned threads, unsigned flags);
    int64_t threads;
} dnnb_team;

/* The threads that a team gets, and the CPUs that they may run on between them. */
typedef struct {
    int64_t threads, cpus;
} dnnb_census;

typedef struct {
    const void *methods;
    int threads;
} dnnb_onednn_pool;

void dnnb_run_program(void *program);
void dnnb_run_serially(void *program);
void dnnb_run_backward(void *program);
void dnnb_run_interleaved(void *program);
void dnnb_parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags);

void dnnb_run_onednn(void *call);
void dnnb_run_onednn_graph(void *call);
void dnnb_run_onnxruntime(void *call);
void dnnb_run_ggml(void *context);
void dnnb_run_openvino(void *call);
void dnnb_open_onednn_pool(dnnb_onednn_pool *pool);

/* From now on a fatal signal is described at the end of this file. */
void dnnb_log_crashes(int descriptor);

dnnb_census dnnb_count_threads(const dnnb_team *team);

/* These two enclose a kernel's calls. The second returns what the calls changed, or NULL. */
void dnnb_set_float_state(const dnnb_team *team, int flushes);
const char *dnnb_restore_float_state(const dnnb_team *team, int flushes);

/* Takes samples of `calls` calls each, until there are `capacity` or `budget_ns` is spent, and at
 * least one. Stores the nanoseconds per call and returns the number of samples. */
int64_t dnnb_sample(const dnnb_subject *subject, int64_t calls, int64_t budget_ns, double *samples,
                    int64_t capacity);

#endif
