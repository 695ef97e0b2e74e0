/* The timing loop, the same for every backend. */
#define _POSIX_C_SOURCE 200809L
#include "runtime/clock.h"
#include "runtime/tasks.h"

static void evict(dnnb_range range) {
    const uintptr_t start = (uintptr_t)range.start, end = start + (uintptr_t)range.bytes;
    for (uintptr_t line = start / CACHE_LINE * CACHE_LINE; line < end; line += CACHE_LINE) {
#if defined(__x86_64__)
        __asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
#elif defined(__aarch64__)
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
#endif
    }
#if defined(__x86_64__)
    __asm__ volatile("mfence" : : : "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dsb ish" : : : "memory");
#endif
}

static void fetch(dnnb_range range) {
    const volatile char *bytes = range.start;
    for (int64_t i = 0; i < range.bytes; i += CACHE_LINE)
        (void)bytes[i];
}

/* It is here since this file, unlike threads.c, brings no OpenMP into a process. */
void dnnb_run_serially(void *context) {
    const dnnb_program *program = context;
    for (int64_t i = 0; i < program->step_count; i++)
        run_tasks(&program->steps[i], 0, program->steps[i].tasks, 0);
}

void dnnb_run_onednn(void *context) {
    for (dnnb_onednn_call *call = context; call; call = call->next) {
        call->status =
            call->execute(call->primitive, call->stream, call->argument_count, call->arguments);
        if (call->status == 0)
            call->status = call->wait(call->stream);
    }
}

void dnnb_run_onednn_graph(void *context) {
    dnnb_onednn_graph_call *call = context;
    call->status = call->execute(call->partition, call->stream, (uint64_t)call->input_count,
                                 call->tensors, 1, call->tensors + call->input_count);
    if (call->status == 0)
        call->status = call->wait(call->stream);
}

void dnnb_run_onnxruntime(void *context) {
    dnnb_onnxruntime_call *call = context;
    if (!call->status)
        call->status = call->run(call->session, call->options, call->binding);
}

void dnnb_run_ggml(void *context) {
    dnnb_ggml_call *call = context;
    if (!call->status)
        call->status = call->compute(call->backend, call->graph);
}

void dnnb_run_openvino(void *context) {
    dnnb_openvino_call *call = context;
    if (!call->status)
        call->status = call->infer(call->request);
}

int64_t dnnb_sample(const dnnb_subject *subject, int64_t calls, int64_t budget_ns, double *samples,
                    int64_t capacity) {
    const int64_t deadline = now_ns() + budget_ns;
    /* One loop makes all calls, so that a kernel cannot tell the last by where it returns to. */
    for (int64_t count = 1, is_patched = 0;; count++) {
        for (int64_t i = 0; i < subject->cold_count; i++)
            evict(subject->cold[i]);
        for (int64_t i = 0; i < subject->warm_count; i++)
            fetch(subject->warm[i]);
        const int64_t start = now_ns();
        for (int64_t i = 0; i < calls; i++)
            subject->run(subject->context);
        const int64_t end = now_ns();
        samples[count - 1] = (double)(end - start) / (double)calls;
        if (count < capacity - (subject->patches != 0) && end < deadline)
            continue;
        if (!subject->patches || is_patched++)
            return count;
        for (int64_t i = 0; i < subject->patch_count; i++)
            *subject->patches[i].address = subject->patches[i].value;
    }
}
