#ifndef DNNB_TASKS_H
#define DNNB_TASKS_H

#include "runtime/runtime_api.h"
#include "ukernel/base.h"

INLINE void run_tasks(const dnnb_step *step, int64_t first, int64_t end, int64_t thread) {
    for (int64_t task = first; task < end; task++)
        for (int64_t i = 0; i < step->call_count; i++)
            step->calls[i].kernel(step->calls[i].args, task, thread);
}

#endif
