/* Weights in Q4_0, byte for byte as a GGUF file holds them. A task is one row of dst. As in ggml,
 * the row of src is rounded to 8 bits in blocks, and each output is then a dot product of blocks.
 */
#include <math.h>
#include <string.h>

#include "dnnbench.h"

enum { BLOCK = 32, LARGEST_CODE = 127, ZERO_CODE = 8 };

__extension__ typedef _Float16 half;

typedef struct {
    half scale;
    uint8_t nibbles[BLOCK / 2];
} block_q4_0;

typedef struct {
    half scale;
    int8_t codes[BLOCK];
} block_q8_0;

const int dnnb_plugin_version = DNNB_INTERFACE_VERSION;

const char *dnnb_plugin_plan(const dnnb_problem *p, dnnb_plan *plan) {
    if (strcmp(p->driver, "matmul") != 0 || p->dst.rank != 2 || p->tensor_count != 3 ||
        p->post_op_count)
        return "only 2D matmul, without bias or post-ops";
    if (p->src.type != DNNB_F32 || p->wei.type != DNNB_Q4_0 || p->dst.type != DNNB_F32)
        return "only f32:q4_0:f32";
    plan->tasks = p->dst.dims[0];
    plan->scratch_bytes = p->src.dims[1] / BLOCK * (int64_t)sizeof(block_q8_0);
    return NULL;
}

static block_q8_0 quantize(const float *values) {
    float largest = 0;
    for (int i = 0; i < BLOCK; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    const float gain = largest > 0 ? LARGEST_CODE / largest : 0;
    block_q8_0 block = {.scale = (half)(largest / LARGEST_CODE)};
    for (int i = 0; i < BLOCK; i++)
        block.codes[i] = (int8_t)rintf(values[i] * gain);
    return block;
}

static float dot(const block_q4_0 *weights, const block_q8_0 *data, int64_t blocks) {
    float sum = 0;
    for (int64_t b = 0; b < blocks; b++) {
        int whole = 0;
        for (int i = 0; i < BLOCK / 2; i++) {
            whole += ((weights[b].nibbles[i] & 15) - ZERO_CODE) * data[b].codes[i];
            whole += ((weights[b].nibbles[i] >> 4) - ZERO_CODE) * data[b].codes[i + BLOCK / 2];
        }
        sum += (float)whole * (float)weights[b].scale * (float)data[b].scale;
    }
    return sum;
}

void dnnb_plugin_run(const void *args, int64_t row, int64_t thread) {
    const dnnb_problem *p = args;
    const int64_t blocks = p->src.dims[1] / BLOCK, columns = p->dst.dims[1];
    const float *src = p->src.data;
    const block_q4_0 *wei = p->wei.data;
    float *dst = p->dst.data;

    block_q8_0 *rounded = (block_q8_0 *)(p->scratch.base + thread * p->scratch.thread_stride);
    for (int64_t b = 0; b < blocks; b++)
        rounded[b] = quantize(src + (row * blocks + b) * BLOCK);
    for (int64_t n = 0; n < columns; n++)
        dst[row * columns + n] = dot(wei + n * blocks, rounded, blocks);
}
