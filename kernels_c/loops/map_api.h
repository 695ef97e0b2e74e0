/* The map: one operation on every element of a dense tensor, in the order of its memory.
 *
 * A longer computation is several such passes in one task. They hand their values on in scratch:
 * a thread's own memory, which holds just the elements of its present task and so stays in cache.
 * Any other kernel may begin a task by filling the scratch. */
#ifndef DNNB_MAP_API_H
#define DNNB_MAP_API_H

#include "ukernel/epilogue_api.h"

/* With `cuts` it is scratch, which in task t begins with element cuts[t]. A map's tensor is f32, or
 * if it `is_narrow`, of the one other type that its library was built for. */
typedef struct {
    dnnb_buffer data;
    const int64_t *cuts;
    int32_t is_narrow, streams;
} task_tensor;

enum { MAP_OPERANDS = 3, MAP_LONGEST_CYCLE = 63 };

/* Task t takes the elements from cuts[t] to cuts[t + 1]. The operands are broadcast alike: for run
 * r of the result they begin at offsets[r % period]. Along a run they advance, or with a `cycle`
 * they repeat `cycle` values, at most MAP_LONGEST_CYCLE. */
typedef struct {
    task_tensor to, from, operands[MAP_OPERANDS];
    const int64_t *cuts, *offsets;
    int64_t run, period, cycle;
    post_op_kind kind;
    float alpha, beta;
} map_args;

void map_pass(const void *args, int64_t task, int64_t thread);

#endif
