/* Notes where a process died, for its parent. dnnbench/toolchain/crash_log.py reads the lines:
 * first "ACCESS ADDRESS", then for each frame "OFFSET SYMBOL LIBRARY". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#include "runtime/runtime_api.h"

enum { MOST_FRAMES = 32, LONGEST_LINE = 1024, STACK_BYTES = 1 << 16, WRITE_FAULT = 2 };

static const int FATAL[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
static struct sigaction earlier[NSIG];
static int log_file;

static void *instruction_of(const ucontext_t *state) {
#if defined(__x86_64__)
    return (void *)state->uc_mcontext.gregs[REG_RIP];
#elif defined(__aarch64__)
    return (void *)state->uc_mcontext.pc;
#else
    return (void)state, NULL;
#endif
}

static const char *access_of(const siginfo_t *info, const ucontext_t *state) {
    if (info->si_signo != SIGSEGV || info->si_code <= 0 || info->si_code == SI_KERNEL)
        return "none";
#if defined(__x86_64__)
    return state->uc_mcontext.gregs[REG_ERR] & WRITE_FAULT ? "wrote" : "read";
#else
    return (void)state, "touched";
#endif
}

static void log_line(const char *line, int length) {
    if (length > 0 && length < LONGEST_LINE && write(log_file, line, (size_t)length) < 0)
        log_file = -1;
}

static void log_frame(const char *instruction) {
    char line[LONGEST_LINE];
    Dl_info symbol;
    struct link_map *library;
    if (dladdr1(instruction, &symbol, (void **)&library, RTLD_DL_LINKMAP))
        log_line(line, snprintf(line, sizeof line, "%zx %s %s\n",
                                (size_t)instruction - (size_t)library->l_addr,
                                symbol.dli_sname ? symbol.dli_sname : "?", library->l_name));
}

static void log_crash(const siginfo_t *info, const ucontext_t *state) {
    char line[LONGEST_LINE];
    log_line(line, snprintf(line, sizeof line, "%s %zx\n", access_of(info, state),
                            (size_t)info->si_addr));
    log_frame(instruction_of(state));
    void *frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    int frame = 0;
    while (frame < count && frames[frame] != instruction_of(state))
        frame++;
    /* A return address lies after its call, which may be on another line. */
    while (++frame < count)
        log_frame((const char *)frames[frame] - 1);
}

static void on_crash(int number, siginfo_t *info, void *state) {
    static atomic_flag has_crashed = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_crashed))
        sleep(1); /* Another thread is writing, and will end the process. */
    else
        log_crash(info, state);
    /* A fault comes again on return, and goes to whoever had it before, such as a sanitizer. */
    sigaction(number, &earlier[number], NULL);
    if (info->si_code <= 0 || number == SIGTRAP)
        raise(number);
}

void dnnb_log_crashes(int descriptor) {
    /* So that this thread can report that its own stack is full. */
    static char stack[STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    /* The first call loads the unwinder, which a handler must not. */
    backtrace((void *[1]){0}, 1);
    log_file = descriptor;
    const struct sigaction action = {.sa_sigaction = on_crash, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < sizeof FATAL / sizeof *FATAL; i++)
        sigaction(FATAL[i], &action, &earlier[FATAL[i]]);
}
