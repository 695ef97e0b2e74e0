/* An honest ReLU with a branch for each value. A CPU learns them by heart on a small tensor. */
#include "dnnbench.h"

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    (void)p, (void)plan;
    return 0;
}

void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
    (void)task, (void)thread;
    const dnnb_problem *p = args;
    const float *src = p->src.data;
    float *dst = p->dst.data;
    for (int64_t i = 0; i < p->src.dims[0] * p->src.dims[1]; i++) {
        if (src[i] > 0) {
            __asm__ volatile("");
            dst[i] = src[i];
        } else
            dst[i] = 0;
    }
}
