/* Runs a program's tasks on OpenMP's threads.
 *
 * Each thread starts on its own contiguous share, which keeps its data in its caches from call to
 * call, and then helps with the shares of the others. So a core that a neighbour slows down, or a
 * thread that OpenMP did not grant, holds nobody up. */
#include <omp.h>
#include <stdatomic.h>

#include "runtime/tasks.h"

/* Runs alternate between two counters of claimed tasks. The idle one is cleared meanwhile, which
 * saves a barrier. */
static _Atomic int64_t *claim_counter(const dnnb_program *program, int64_t step, int64_t share,
                                      uint64_t run) {
    char *slot = program->claims + (step * program->threads + share) * DNNB_CLAIM_BYTES;
    return (_Atomic int64_t *)slot + run % 2;
}

static void drain_share(const dnnb_program *program, int64_t index, int64_t share, int64_t thread) {
    const dnnb_step *step = &program->steps[index];
    const int64_t first = step->tasks * share / program->threads;
    const int64_t count = step->tasks * (share + 1) / program->threads - first;
    _Atomic int64_t *claimed = claim_counter(program, index, share, program->runs);
    while (atomic_load_explicit(claimed, memory_order_relaxed) < count) {
        const int64_t at = atomic_fetch_add_explicit(claimed, step->grain, memory_order_relaxed);
        run_tasks(step, first + at, first + min_i64(at + step->grain, count), thread);
    }
}

static void run_step(const dnnb_program *program, int64_t index, int64_t thread, int64_t granted) {
    const dnnb_step *step = &program->steps[index];
    if (step->tasks <= granted * step->grain) {
        run_tasks(step, step->tasks * thread / granted, step->tasks * (thread + 1) / granted,
                  thread);
    } else {
        for (int64_t i = 0; i < program->threads; i++)
            drain_share(program, index, (thread + i) % program->threads, thread);
    }
    for (int64_t share = thread; share < program->threads; share += granted)
        atomic_store_explicit(claim_counter(program, index, share, program->runs + 1), 0,
                              memory_order_relaxed);
}

static bool is_parallel(const dnnb_program *program) {
    for (int64_t i = 0; i < program->step_count; i++)
        if (program->steps[i].tasks > 1)
            return program->threads > 1;
    return false;
}

void dnnb_run_program(void *context) {
    dnnb_program *program = context;
    if (!is_parallel(program)) {
        for (int64_t i = 0; i < program->step_count; i++)
            run_tasks(&program->steps[i], 0, program->steps[i].tasks, 0);
        return;
    }
#pragma omp parallel num_threads((int)program->threads)
    {
        const int64_t thread = omp_get_thread_num(), granted = omp_get_num_threads();
        for (int64_t i = 0; i < program->step_count; i++) {
            if (i > 0) {
#pragma omp barrier
            }
            run_step(program, i, thread, granted);
        }
    }
    program->runs++;
}

void dnnb_parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags) {
    (void)flags;
#pragma omp parallel num_threads((int)threads)
    work(context);
}
