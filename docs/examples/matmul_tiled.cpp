// Matrix multiplication in f32 with a register tile. A task is one panel of columns.
#include <algorithm>
#include <cstring>

#include "dnnbench.h"

#ifndef ROWS
#define ROWS 6
#endif

#if defined(__AVX512F__)
constexpr int LANES = 16, VECTORS = 4;
#elif defined(__AVX__)
constexpr int LANES = 8, VECTORS = 2;
#else
constexpr int LANES = 4, VECTORS = 2;
#endif
constexpr int64_t WIDTH = LANES * VECTORS;
typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    if (std::strcmp(p->driver, "matmul") != 0 || p->dst.rank != 2 || p->tensor_count != 3 ||
        p->post_op_count || p->weights_change)
        return "only 2D matmul with constant weights, without bias, scales or post-ops";
    if (p->src.type != DNNB_F32 || p->wei.type != DNNB_F32 || p->dst.type != DNNB_F32)
        return "only f32";
    plan->tasks = (p->wei.dims[1] + WIDTH - 1) / WIDTH;
    plan->packed_bytes = plan->tasks * p->wei.dims[0] * WIDTH * sizeof(float);
    return nullptr;
}

// Each panel's weights lie together, in the order in which a tile reads them. The rest stays 0.
void dnnb_plugin_pack(const dnnb_problem *p) {
    const int64_t terms = p->wei.dims[0], columns = p->wei.dims[1];
    const auto *wei = static_cast<const float *>(p->wei.data);
    auto *packed = reinterpret_cast<float *>(p->packed.base);
    for (int64_t k = 0; k < terms; k++)
        for (int64_t n = 0; n < columns; n++)
            packed[(n / WIDTH * terms + k) * WIDTH + n % WIDTH] = wei[k * columns + n];
}

// The rows from `row` on, in tiles of this height, and what is left over in lower ones.
template <int Height> void multiply(const dnnb_problem *p, int64_t row, int64_t panel) {
    const int64_t terms = p->wei.dims[0], columns = p->wei.dims[1];
    const auto *weights =
        reinterpret_cast<const vector *>(p->packed.base) + panel * terms * VECTORS;
    for (; row + Height <= p->dst.dims[0]; row += Height) {
        const float *src = static_cast<const float *>(p->src.data) + row * terms;
        vector sums[Height * VECTORS] = {};
        for (int64_t k = 0; k < terms; k++)
#pragma GCC unroll 32
            for (int i = 0; i < Height * VECTORS; i++)
                sums[i] += src[i / VECTORS * terms + k] * weights[k * VECTORS + i % VECTORS];

        // A copy, since sums whose address is taken would not stay in registers.
        vector results[Height * VECTORS];
#pragma GCC unroll 32
        for (int i = 0; i < Height * VECTORS; i++)
            results[i] = sums[i];
        float *dst = static_cast<float *>(p->dst.data) + row * columns + panel * WIDTH;
        for (int r = 0; r < Height; r++)
            std::memcpy(dst + r * columns, results + r * VECTORS,
                        std::min(columns - panel * WIDTH, WIDTH) * sizeof(float));
    }
    if constexpr (Height > 1)
        multiply<Height - 1>(p, row, panel);
}

void dnnb_plugin_run(const void *args, int64_t panel, int64_t) {
    multiply<ROWS>(static_cast<const dnnb_problem *>(args), 0, panel);
}
