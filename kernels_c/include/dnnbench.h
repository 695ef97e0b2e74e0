/* The interface between dnnbench and a kernel.
 *
 * A kernel usually owns nothing: it does not allocate, keep state or start threads. Its work is cut
 * into tasks, and the runtime calls it once for each, from any thread and in any order. A result
 * must therefore depend on the task's number alone; the thread's number only selects scratch
 * memory. */
#ifndef DNNBENCH_H
#define DNNBENCH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { DNNB_INTERFACE_VERSION = 1 };

typedef enum {
    DNNB_F32,
    DNNB_BF16,
    DNNB_F16,
    DNNB_S32,
    DNNB_S16,
    DNNB_S8,
    DNNB_U8,
    DNNB_BIN,
    DNNB_F8_E5M2,
    DNNB_F8_E4M3,
    DNNB_E8M0,
    /* These lie two to a byte, with the element at the even offset in the low half. */
    DNNB_F4_E2M1,
    DNNB_S4,
    DNNB_U4,
    /* GGUF's blocks. Such weights have a row for each output, and their last dimension counts
       bytes. */
    DNNB_Q4_0,
    DNNB_Q4_1,
    DNNB_Q5_0,
    DNNB_Q5_1,
    DNNB_Q8_0,
    DNNB_Q4_K,
    DNNB_Q5_K,
    DNNB_Q6_K,
    DNNB_IQ4_NL,
    DNNB_MXFP4
} dnnb_type;

/* Memory that all threads share has a thread_stride of 0. */
typedef struct {
    char *base;
    int64_t thread_stride;
} dnnb_buffer;

typedef void (*dnnb_kernel)(const void *args, int64_t task, int64_t thread);

/* The rest is for plug-ins; docs/plugins.md is their tutorial. New fields go only at the end of
 * dnnb_problem and dnnb_plan, so a plug-in keeps working in later releases. */

enum { DNNB_MAX_RANK = 6 };

/* Dimensions are in logical order: N, C, spatial; and for a convolution's weights O, I / groups,
 * spatial. Strides count elements, or in a blocked layout the elements between blocks. Bits lie 32
 * channels to a word, channels last, and their strides count words. An absent tensor has rank 0. */
typedef struct {
    const char *name;
    void *data;
    dnnb_type type;
    int64_t rank, dims[DNNB_MAX_RANK], strides[DNNB_MAX_RANK];
} dnnb_tensor;

/* Output x reads, for tap t, input x * stride - padding + t * (dilation + 1). */
typedef struct {
    int64_t input, output, kernel, stride, padding, dilation;
} dnnb_axis;

/* For sum, alpha is the scale and beta the zero point. */
typedef struct {
    const char *name;
    float alpha, beta;
} dnnb_post_op;

/* A number that is particular to a driver, such as lrn's "ls". docs/plugins.md lists them. */
typedef struct {
    const char *name;
    double value;
} dnnb_parameter;

/* `tensors` lists all that are present, also scales, zero points and the operands of post-ops,
 * under the names that --dump gives them. A convolution or a pooling always has the axes d, h and
 * w; those that it lacks have sizes of 1. `flags` and `epsilon` are a normalization's, `groups`
 * also a group normalization's, and `pad_value` is binconv's. */
typedef struct {
    const char *driver, *direction, *flags;
    dnnb_tensor src, wei, bias, dst, diff_src, diff_wei, diff_bias, diff_dst;
    const dnnb_tensor *tensors;
    const dnnb_post_op *post_ops;
    int64_t tensor_count, post_op_count, groups, pad_value, threads;
    dnnb_axis d, h, w;
    float epsilon;
    dnnb_buffer packed, scratch;
    /* Set for a matmul or ip whose weights have a tag. They then change from call to call, and
     * dnnb_plugin_pack must not read them. */
    int64_t weights_change;
    /* The options of these names, where a driver has them. `algorithm` is --alg as a repro line
     * spells it. A binary's first tensor is `src`, and a reduction's --eps is `epsilon`. */
    const char *algorithm;
    dnnb_tensor src1;
    int64_t axis;
    float alpha, beta, p;
    const dnnb_parameter *parameters;
    int64_t parameter_count;
} dnnb_problem;

/* It starts as one task on "abx" data. `layout` is the format tag of src, dst and their gradients.
 * With "any" each comes as it lies, and its strides say how.
 * `packed_bytes` are shared, and each thread has `scratch_bytes` of its own. */
typedef struct {
    const char *name, *layout;
    int64_t tasks, packed_bytes, scratch_bytes;
} dnnb_plan;

#pragma GCC visibility push(default)

/* Define it as DNNB_INTERFACE_VERSION. */
extern const int dnnb_plugin_version;

/* Optional. Define it as 1 in a plug-in that starts threads, or calls a library that does. Its
 * tasks then run in turn on one thread, and it may allocate, and use `threads` threads and their
 * scratch. */
extern const int dnnb_plugin_own_threads;

/* Returns NULL, or why the problem is skipped. The tensors have no data or strides yet. */
const char *dnnb_plugin_plan(const dnnb_problem *problem, dnnb_plan *plan);

/* Optional. It runs once, untimed, and may fill `packed` from the weights and other constants. */
void dnnb_plugin_pack(const dnnb_problem *problem);

/* A dnnb_kernel, whose `args` is the dnnb_problem. */
void dnnb_plugin_run(const void *args, int64_t task, int64_t thread);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
