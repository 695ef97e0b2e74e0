#include "runtime/runtime_api.h"

void run_branch(const void *args, int64_t number, int64_t thread) {
    const dnnb_branches *all = args;
    const dnnb_branch_task task = all->tasks[number];
    const dnnb_step *step = &all->branches[task.branch];
    for (int64_t i = 0; i < step->call_count; i++)
        step->calls[i].kernel(step->calls[i].args, task.task, thread);
}
