/* A kernel for add_rmsnorm.py, in f32. A task is one row. */
#include "dnnbench_op.h"

enum { PARTIAL_SUMS = 16 };
static const float EPSILON = 1e-5f;

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    if (dnnb_tensor_named(p, "x")->type != DNNB_F32 || p->dst.type != DNNB_F32)
        return "only f32";
    plan->tasks = dnnb_size_named(p, "rows");
    return NULL;
}

void dnnb_plugin_run(const void *args, int64_t row, int64_t thread) {
    (void)thread;
    const dnnb_problem *p = args;
    const int64_t width = dnnb_size_named(p, "width");
    const float *x = (const float *)dnnb_tensor_named(p, "x")->data + row * width;
    const float *residual = (const float *)dnnb_tensor_named(p, "residual")->data + row * width;
    const float *gain = dnnb_tensor_named(p, "gain")->data;
    float *dst = (float *)p->dst.data + row * width;

    float partial[PARTIAL_SUMS] = {0}, squares = 0;
    int64_t n = 0;
    for (; n + PARTIAL_SUMS <= width; n += PARTIAL_SUMS)
#pragma omp simd
        for (int lane = 0; lane < PARTIAL_SUMS; lane++) {
            const float h = x[n + lane] + residual[n + lane];
            partial[lane] += h * h;
        }
    for (; n < width; n++)
        squares += (x[n] + residual[n]) * (x[n] + residual[n]);
    for (int lane = 0; lane < PARTIAL_SUMS; lane++)
        squares += partial[lane];

    const float scale = 1 / sqrtf(squares / (float)width + EPSILON);
#pragma omp simd
    for (n = 0; n < width; n++)
        dst[n] = (x[n] + residual[n]) * gain[n] * scale;
}
