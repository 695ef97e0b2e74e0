/* Runs a program's tasks in ways that dnnbench.h allows but a timed call seldom takes, to bring out
 * tasks that depend on each other. In both, neighbouring tasks get different threads' numbers. */
#define _GNU_SOURCE
#include <errno.h>
#include <omp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/clock.h"
#include "runtime/tasks.h"

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

enum { FIRST_TURN_NS = 8000, PAUSE_NS = 10000, MOST_PAUSES = 400 };

void dnnb_run_backward(void *context) {
    const dnnb_program *program = context;
    for (int64_t i = 0; i < program->step_count; i++)
        for (int64_t task = program->steps[i].tasks - 1; task >= 0; task--)
            run_tasks(&program->steps[i], task, task + 1, task % program->threads);
}

/* Threads overlap only by luck where other processes fill the cores, or tasks are short. So a timer
 * puts each thread to sleep in the middle of a task, until another has had a turn. Turns grow, so a
 * long call has few pauses. */
static _Atomic int64_t turns_ended, threads_at_work;

typedef struct {
    timer_t timer;
    int64_t turn_ns;
} interrupter;

static void start_turn(interrupter *own) {
    const struct itimerspec turn = {
        .it_value = {own->turn_ns / NS_PER_SECOND, own->turn_ns % NS_PER_SECOND}};
    own->turn_ns += own->turn_ns / 2;
    timer_settime(own->timer, 0, &turn, NULL);
}

#ifdef __x86_64__
/* qemu enters a signal handler with the stack misaligned. */
__attribute__((force_align_arg_pointer))
#endif
static void pause_thread(int number, siginfo_t *info, void *state) {
    (void)number, (void)state;
    const int saved = errno;
    const int64_t turn = ++turns_ended;
    for (int i = 0; i < MOST_PAUSES && turns_ended == turn && threads_at_work > 1; i++)
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
    start_turn(info->si_value.sival_ptr);
    errno = saved;
}

static void run_interrupted(const dnnb_step *step, int64_t thread, int64_t threads) {
    interrupter own = {.turn_ns = FIRST_TURN_NS};
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN, .sigev_value.sival_ptr = &own};
    event.sigev_notify_thread_id = (pid_t)syscall(SYS_gettid);
    const bool has_timer = timer_create(CLOCK_MONOTONIC, &event, &own.timer) == 0;
    threads_at_work++;
#pragma omp barrier
    if (has_timer)
        start_turn(&own);
    for (int64_t task = thread; task < step->tasks; task += threads)
        run_tasks(step, task, task + 1, thread);
    if (has_timer)
        timer_delete(own.timer);
    threads_at_work--;
    /* One that counted itself for the next step would have the others pause for it in vain. */
#pragma omp barrier
}

void dnnb_run_interleaved(void *context) {
    const dnnb_program *program = context;
    const struct sigaction pausing = {.sa_sigaction = pause_thread,
                                      .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGRTMIN, &pausing, NULL);
#pragma omp parallel num_threads((int)program->threads)
    for (int64_t i = 0; i < program->step_count; i++)
        run_interrupted(&program->steps[i], omp_get_thread_num(), omp_get_num_threads());
}
