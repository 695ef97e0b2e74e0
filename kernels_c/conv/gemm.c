/* Convolution as loops around the microkernel: pixels are the rows of A, and weights are B. */
#include "conv/task.h"
#include "ukernel/joined.h"

INLINE const char *block_weights(const conv_args *args, const conv_panel *panel, int64_t k_block) {
    const int64_t step_bytes = panel->vectors * args->microkernel.step_bytes;
    return args->weights + panel->weights + args->k_block_steps[k_block] * step_bytes;
}

/* After the task's last weights come the next task's, which the same thread most often takes. */
static void fetch_next_weights(brgemm_call *call, const conv_args *args, const conv_task *task,
                               int64_t panel, int64_t k_block) {
    if (++panel == task->end_panel) {
        const bool is_last = ++k_block == args->k_blocks;
        panel = task[is_last].first_panel;
        k_block = is_last ? 0 : k_block;
    }
    call->ahead = block_weights(args, &args->panels[panel], k_block);
    call->ahead_end = block_weights(args, &args->panels[panel], k_block + 1);
}

static void fetch_next_task(brgemm_call *call, const conv_args *args, const conv_task *task,
                            int64_t panel, int64_t k_block) {
    const conv_task *next = task + 1;
    const char *first = block_weights(args, &args->panels[next->first_panel], 0);
    const char *end = block_weights(args, &args->panels[next->end_panel - 1], args->k_blocks);
    const int64_t panels = task->end_panel - task->first_panel;
    fetch_share(call, first, end, next->first_panel != task->first_panel,
                k_block * panels + panel - task->first_panel, args->k_blocks * panels);
}

INLINE void run_strips(brgemm_call *call, const conv_args *args, const conv_task *task,
                       const conv_panel *panel, int64_t k_block, char *sums) {
    const brgemm_kernel kernel = args->microkernel.by_vectors[panel->vectors - 1];
    const char *initial = args->initial + panel->channel * (int64_t)sizeof(int32_t);
    for (int64_t i = task->first_strip; i < task->end_strip; i++) {
        const conv_strip *strip = &args->strips[i];
        const int64_t *run_starts = args->run_starts + strip->tap_class * args->k_blocks + k_block;
        call->runs = args->runs + run_starts[0];
        call->end_runs = args->runs + run_starts[1];
        call->a_rows = args->src_pixels + strip->first_pixel;
        call->target.pixels = args->epilogue.dst.pixels + strip->first_pixel;
        call->sums = sums + (strip->first_pixel - task->first_pixel) * call->sum_stride;
        call->initial = k_block ? call->sums : initial + strip->tap_class * args->initial_stride;
        call->even_tiles = args->even_tiles ? args->even_tiles[i] : 0;
        call->rows_after =
            task->first_pixel + task->pixels - strip->first_pixel - strip->rows * strip->tiles;
        kernel(call, strip->rows, strip->tiles);
    }
}

void conv_gemm(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    const char *src = buffer_of(args->src, thread);
    brgemm_call call; /* Clearing it would take as long as a tiny layer does. */
    call.sum_stride = sum_row_bytes(args);
    call.fetches_a = args->next_sources != NULL;
    call.a_ahead = args->source_ahead;
    call.target_ahead = args->results_ahead;
    call.a_pitch = args->source_pitch;
    call.target_pitch = args->result_pitch;
    call.fetches_target = args->fetches_results;
    call.target.base = buffer_of(args->epilogue.dst.data, thread);
    call.more = (brgemm_more){0};
    call.b_is_by_word = false;
    call.ahead = call.ahead_end = src;
    if (args->next_sources) {
        call.ahead = src + args->next_sources[task_index].first;
        call.ahead_end = src + args->next_sources[task_index].end;
    }
    if (args->microkernel.setup)
        args->microkernel.setup(args->microkernel.a_bytes);
    for (int64_t k_block = 0; k_block < args->k_blocks; k_block++)
        for (int64_t i = task->first_panel; i < task->end_panel; i += call.more.panels + 1) {
            const conv_panel *panel = &args->panels[i];
            const bool is_last = k_block + 1 == args->k_blocks;
            char *sums = panel_sums(args, task, args->k_blocks > 1 ? i : task->first_panel, thread);
            call.more.panels = min_i64(panel->more, task->end_panel - i - 1);
            if (call.more.panels) {
                call.more.b = panel[1].weights - panel->weights;
                call.more.sums = task->pixels * call.sum_stride;
                call.more.target = panel[1].dst[0] - panel->dst[0];
            }
            call.a = src + panel->src[0];
            call.b = args->weights + panel->weights;
            call.initial_stride = k_block ? call.sum_stride : 0;
            call.folded = is_last && panel->is_short ? &args->epilogue.folded : NULL;
            call.target.vectors = panel->dst;
            call.target.channel = panel->channel;
            call.target.spare_lanes = panel[call.more.panels].spare_lanes;
            call.in_cache = block_weights(args, panel, k_block);
            if (args->fetches_weights && args->joins_panels)
                fetch_next_task(&call, args, task, i, k_block);
            else if (args->fetches_weights)
                fetch_next_weights(&call, args, task, i, k_block);
            run_strips(&call, args, task, panel, k_block, sums);
            for (int64_t j = 0; is_last && !panel->is_short && j <= call.more.panels; j++)
                finish_panel(args, task, panel + j, sums + j * call.more.sums, thread);
        }
}
