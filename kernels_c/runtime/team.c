/* Looks after the threads of a backend, in whichever OpenMP library they belong to. This file is
 * built without OpenMP, so that it brings no second one into a peer's process. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "runtime/runtime_api.h"

#if defined(__x86_64__)
/* MXCSR without its flags, and above it the control word of the x87 unit. */
enum { X87 = 16, SSE_FLAGS = 0x3f, SSE_BITS = 0xffff };
enum { USUAL = 0x037f << X87 | 0x1f80, FLUSHING = 0x8040, ROUNDING = 0x0c00 << X87 | 0x6000 };

static uint64_t float_control(void) {
    uint32_t sse;
    uint16_t x87;
    __asm__ volatile("stmxcsr %0\n\tfnstcw %1" : "=m"(sse), "=m"(x87));
    return (uint64_t)x87 << X87 | (sse & SSE_BITS & ~SSE_FLAGS);
}

static void set_float_control(uint64_t control) {
    const uint32_t sse = control & SSE_BITS;
    const uint16_t x87 = (uint16_t)(control >> X87);
    __asm__ volatile("fnclex\n\tldmxcsr %0\n\tfldcw %1" : : "m"(sse), "m"(x87));
}
#elif defined(__aarch64__)
enum { USUAL = 0, FLUSHING = 1 << 24, ROUNDING = 3 << 22 };

static uint64_t float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return control;
}

static void set_float_control(uint64_t control) {
    __asm__ volatile("msr fpcr, %0" : : "r"(control));
}
#else
enum { USUAL = 0, FLUSHING = 0, ROUNDING = 0 };
static uint64_t float_control(void) { return USUAL; }
static void set_float_control(uint64_t control) { (void)control; }
#endif

static void in_each_thread(const dnnb_team *team, void (*work)(void *), void *context) {
    if (team->parallel)
        team->parallel(work, context, (unsigned)team->threads, 0);
    else
        work(context);
}

typedef struct {
    uint64_t expected, next;
    _Atomic uint64_t changed;
} float_exchange;

static void exchange_float_control(void *context) {
    float_exchange *exchange = context;
    exchange->changed |= float_control() ^ exchange->expected;
    set_float_control(exchange->next);
}

void dnnb_set_float_state(const dnnb_team *team, int flushes) {
    if (flushes)
        in_each_thread(team, exchange_float_control, &(float_exchange){.next = USUAL | FLUSHING});
    else
        set_float_control(USUAL);
}

const char *dnnb_restore_float_state(const dnnb_team *team, int flushes) {
    float_exchange exchange = {.expected = flushes ? USUAL | FLUSHING : USUAL, .next = USUAL};
    in_each_thread(team, exchange_float_control, &exchange);
    if (exchange.changed & ROUNDING)
        return "the rounding mode";
    if (exchange.changed & FLUSHING)
        return "the flushing of subnormals to zero";
    return exchange.changed ? "the floating-point control register" : NULL;
}

typedef struct {
    atomic_flag is_locked;
    int64_t threads;
    cpu_set_t cpus;
} tally;

static void count_thread(void *context) {
    tally *all = context;
    cpu_set_t own;
    const bool is_known = sched_getaffinity(0, sizeof own, &own) == 0;
    set_float_control(USUAL);
    while (atomic_flag_test_and_set(&all->is_locked))
        sched_yield();
    all->threads++;
    if (is_known)
        CPU_OR(&all->cpus, &all->cpus, &own);
    atomic_flag_clear(&all->is_locked);
}

dnnb_census dnnb_count_threads(const dnnb_team *team) {
    tally all = {.is_locked = ATOMIC_FLAG_INIT};
    in_each_thread(team, count_thread, &all);
    return (dnnb_census){all.threads, CPU_COUNT(&all.cpus)};
}
