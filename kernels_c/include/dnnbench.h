/* The interface between dnnbench and a kernel.
 *
 * A kernel owns nothing: it does not allocate, keep state or start threads. Its work is cut into
 * tasks, and the runtime calls it once for each, from any thread and in any order. A result must
 * therefore depend on the task's number alone; the thread's number only selects scratch memory. */
#ifndef DNNBENCH_H
#define DNNBENCH_H

#include <stdint.h>

enum { DNNB_INTERFACE_VERSION = 1 };

typedef enum {
    DNNB_F32,
    DNNB_BF16,
    DNNB_F16,
    DNNB_S32,
    DNNB_S16,
    DNNB_S8,
    DNNB_U8,
    DNNB_BIN
} dnnb_type;

/* Memory that all threads share has a thread_stride of 0. */
typedef struct {
    char *base;
    int64_t thread_stride;
} dnnb_buffer;

typedef void (*dnnb_kernel)(const void *args, int64_t task, int64_t thread);

#endif
