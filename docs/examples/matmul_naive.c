/* The plainest matrix multiplication, in f32. A task is one row of dst. */
#include <string.h>

#include "dnnbench.h"

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    if (strcmp(p->driver, "matmul") != 0 || p->dst.rank != 2 || p->tensor_count != 3 ||
        p->post_op_count)
        return "only 2D matmul, without bias, scales or post-ops";
    if (p->src.type != DNNB_F32 || p->wei.type != DNNB_F32 || p->dst.type != DNNB_F32)
        return "only f32";
    plan->tasks = p->dst.dims[0];
    return NULL;
}

void dnnb_plugin_run(const void *args, int64_t row, int64_t thread) {
    (void)thread;
    const dnnb_problem *p = args;
    const int64_t terms = p->wei.dims[0], columns = p->wei.dims[1];
    const float *src = p->src.data, *wei = p->wei.data;
    float *dst = p->dst.data;

    for (int64_t n = 0; n < columns; n++) {
        float sum = 0;
        for (int64_t k = 0; k < terms; k++)
            sum += src[row * terms + k] * wei[k * columns + n];
        dst[row * columns + n] = sum;
    }
}
