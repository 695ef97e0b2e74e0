/* Matrix multiplication as loops around the microkernel. */
#include <limits.h>

#include "matmul/task.h"
#include "ukernel/joined.h"

enum { MOST_COLUMNS = 256 };

INLINE int64_t steps_of(const matmul_args *args, int64_t terms) {
    return (terms + args->kr - 1) / args->kr;
}

INLINE const char *block_start(const matmul_args *args, const matmul_task *task, int64_t index,
                               int64_t k) {
    const matmul_panel *panel = &args->panels[index];
    const int64_t width = args->is_packed               ? panel->vectors * args->lanes
                          : args->weights.n_stride == 1 ? args->weights.k_stride
                                                        : panel->channels;
    return args->weights.data + (task->b + panel->b + k * width) * args->b_item_bits / CHAR_BIT;
}

/* After the task's last block comes the next task's first, which the same thread most often takes.
 */
static void fetch_next_block(brgemm_call *call, const matmul_args *args, const matmul_task *task,
                             int64_t panel, int64_t k) {
    if (++panel == task->end_panel) {
        k += args->kc;
        task += k >= args->k;
        k = k >= args->k ? 0 : k;
        panel = task->first_panel;
    }
    call->ahead = block_start(args, task, panel, k);
    call->ahead_end = block_start(args, task, panel, min_i64(k + args->kc, args->k));
}

static void fetch_next_task(brgemm_call *call, const matmul_args *args, const matmul_task *task,
                            int64_t panel, int64_t k) {
    const matmul_task *next = task + 1;
    const char *first = block_start(args, next, next->first_panel, 0);
    const char *end = block_start(args, next, next->end_panel - 1, args->k);
    const int64_t panels = task->end_panel - task->first_panel;
    const int64_t k_blocks = (args->k + args->kc - 1) / args->kc;
    fetch_share(call, first, end, first != block_start(args, task, task->first_panel, 0),
                k / args->kc * panels + panel - task->first_panel, k_blocks * panels);
}

/* Each of the call's panels, one after the other. */
static void pack_panels(matmul_block block, const brgemm_call *call, const matmul_args *args,
                        const matmul_task *task, const matmul_panel *panel) {
    for (int64_t i = 0; i <= call->more.panels; i++, block.packed += call->more.b) {
        block.b = task->b + panel[i].b;
        block.parameters = task->parameters + panel[i].parameters;
        block.columns = panel[i].channels;
        args->pack(&block);
    }
}

static void compensate(brgemm_kernel kernel, brgemm_call call, const matmul_args *args,
                       uint32_t *owed) {
    static const int64_t first_row = 0;
    call.a = args->ones;
    call.a_rows = &first_row;
    call.sums = (char *)owed;
    call.folded = NULL;
    call.fetches_target = false;
    memset(owed, 0, (size_t)call.sum_stride);
    call.initial = call.sums;
    kernel(&call, 1, 1);
    for (int64_t i = 0; i < args->panel_width; i++)
        owed[i] *= (uint32_t)-args->a_offset;
}

/* In tiles of even heights, since a very low one would wait for its loads. */
INLINE void run_rows(brgemm_kernel kernel, brgemm_call *call, int64_t rows, int64_t mr) {
    if (rows <= mr) {
        kernel(call, rows, 1);
        return;
    }
    const int64_t tiles = (rows + mr - 1) / mr, height = rows / tiles, taller = rows % tiles;
    if (taller) {
        const int64_t done = taller * (height + 1);
        kernel(call, height + 1, taller);
        call->a_rows += done;
        call->target.pixels += done;
        call->sums += done * call->sum_stride;
        call->initial += done * call->initial_stride;
    }
    kernel(call, height, tiles - taller);
}

void matmul_gemm(const void *raw, int64_t task_index, int64_t thread) {
    const matmul_args *args = raw;
    const matmul_task *task = &args->tasks[task_index];
    _Alignas(CACHE_LINE) uint32_t owed[MOST_COLUMNS];
    brgemm_run run = {0};
    matmul_call both = {
        .call.a = buffer_of(args->a, thread),
        .call.runs = &run,
        .call.end_runs = &run + 1,
        .call.sum_stride = args->panel_width * SUM_BYTES,
        .call.target.base = buffer_of(args->epilogue.dst.data, thread),
        .call.target_ahead = args->results_ahead,
        .call.b_is_by_word = args->pack != NULL,
        .block.weights = &args->weights,
        .block.packed = buffer_of(args->packed, thread),
    };
    brgemm_call *call = &both.call;
    matmul_block *block = &both.block;
    if (args->microkernel.setup)
        args->microkernel.setup(args->microkernel.a_bytes);
    for (int64_t k = 0; k < args->k; k += args->kc) {
        const bool is_last = k + args->kc >= args->k;
        block->first = k;
        block->end = is_last ? args->k : k + args->kc;
        run.offset = steps_of(args, k) * args->microkernel.a_bytes;
        const int64_t steps = steps_of(args, block->end - k);
        block->padded_end = k + steps * args->kr;
        run.tail = is_last ? args->tail : 0;
        run.steps = steps - (run.tail > 0);
        call->initial_stride = k ? call->sum_stride : 0;
        call->fetches_target = args->fetches_results && is_last;
        for (int64_t i = task->first_panel; i < task->end_panel; i += call->more.panels + 1) {
            const matmul_panel *panel = &args->panels[i];
            const brgemm_kernel kernel = args->microkernel.by_vectors[panel->vectors - 1];
            char *sums = panel_sums(args, task, i, thread);
            block->b = task->b + panel->b;
            block->parameters = task->parameters + panel->parameters;
            block->columns = panel->channels;
            block->width = panel->vectors * args->lanes;
            call->more.panels = min_i64(panel->more, task->end_panel - i - 1);
            if (call->more.panels) {
                call->more.b = args->pack ? steps * panel->vectors * args->microkernel.step_bytes
                                          : (panel[1].b - panel->b) * args->b_item_bits / CHAR_BIT;
                call->more.sums = task->rows * call->sum_stride;
                call->more.target = panel[1].dst[0] - panel->dst[0];
            }
            if (args->pack)
                pack_panels(*block, call, args, task, panel);
            call->b = args->pack ? block->packed : block_start(args, task, i, k);
            call->ahead = call->ahead_end = call->in_cache = call->b;
            if (args->fetches_weights && args->joins_panels)
                fetch_next_task(call, args, task, i, k);
            else if (args->fetches_weights)
                fetch_next_block(call, args, task, i, k);
            call->a_rows = args->a_rows + task->first_row;
            call->sums = sums;
            call->initial = k ? sums : initial_sums(args, task, panel);
            call->folded = is_last && panel->is_short ? &args->epilogue.folded : NULL;
            call->target.pixels = args->epilogue.dst.pixels + task->first_row;
            call->target.vectors = panel->dst;
            call->target.channel = panel->channel;
            call->target.spare_lanes = panel[call->more.panels].spare_lanes;
            if (args->a_offset) {
                compensate(kernel, *call, args, owed);
                call->initial = (const char *)owed;
            }
            run_rows(kernel, call, task->rows, args->microkernel.mr);
            for (int64_t j = 0; is_last && !panel->is_short && j <= call->more.panels; j++)
                finish_panel(args, task, panel + j, sums + j * call->more.sums, thread);
        }
    }
}
