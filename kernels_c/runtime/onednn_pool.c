/* The threads of a oneDNN that was built to be handed a pool. Its threadpool_iface is a C++ class,
 * which this file lays out by the Itanium ABI, with libstdc++'s std::function. */
#include <omp.h>
#include <stdbool.h>

#include "runtime/runtime_api.h"

typedef struct {
    void *closure[2], *manager;
    void (*invoke)(const void *closure, int *task, int *tasks);
} std_function;

static int get_num_threads(const dnnb_onednn_pool *pool) { return pool->threads; }

static bool get_in_parallel(const dnnb_onednn_pool *pool) {
    (void)pool;
    return omp_in_parallel();
}

static void parallel_for(dnnb_onednn_pool *pool, int tasks, const std_function *work) {
#pragma omp parallel for num_threads(pool->threads) schedule(static)
    for (int task = 0; task < tasks; task++)
        work->invoke(work->closure, &(int){task}, &(int){tasks});
}

/* No flag is set, so parallel_for has finished when it returns, and there is nothing to wait for.
 */
static uint64_t get_flags(const dnnb_onednn_pool *pool) {
    (void)pool;
    return 0;
}

static void wait_for_tasks(dnnb_onednn_pool *pool) { (void)pool; }

void dnnb_open_onednn_pool(dnnb_onednn_pool *pool) {
    typedef void (*method)(void);
    static const method methods[] = {(method)get_num_threads, (method)get_in_parallel,
                                     (method)parallel_for, (method)get_flags,
                                     (method)wait_for_tasks};
    pool->methods = methods;
}
