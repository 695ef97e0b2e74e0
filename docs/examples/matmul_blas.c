/* Matrix multiplication by a BLAS, which has threads of its own: --plugin-flags=-lopenblas */
#include <cblas.h>
#include <string.h>

#include "dnnbench.h"

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;
const int dnnb_plugin_own_threads = 1;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    (void)plan;
    if (strcmp(p->driver, "matmul") != 0 || p->dst.rank != 2 || p->tensor_count != 3 ||
        p->post_op_count)
        return "only 2D matmul, without bias, scales or post-ops";
    if (p->src.type != DNNB_F32 || p->wei.type != DNNB_F32 || p->dst.type != DNNB_F32)
        return "only f32";
    return NULL;
}

void dnnb_plugin_run(const void *args, int64_t task, int64_t thread) {
    (void)task, (void)thread;
    const dnnb_problem *p = args;
    const int m = (int)p->src.dims[0], k = (int)p->src.dims[1], n = (int)p->wei.dims[1];
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, p->src.data, k, p->wei.data,
                n, 0, p->dst.data, n);
}
