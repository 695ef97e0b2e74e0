/* Built for DNNB_DATA, an integer type of the elements' size, and for DNNB_WINDOWS. */
#include "loops/tensor.h"
#include "shuffle/shuffle_api.h"

INLINE int32_t element_at(const char *from, int64_t offset) {
    if (DNNB_DATA == DNNB_S32)
        return load_word(from + 4 * offset);
    uint16_t bits = 0;
    memcpy(&bits, from + offset * type_bytes(DNNB_DATA), (size_t)type_bytes(DNNB_DATA));
    return bits;
}

/* Lanes that no window gives, which are those of the padding, are zero. */
INLINE vi gathered(const char *from, const int64_t *windows, const int32_t *picks, int64_t count) {
    vi result = {0};
    if (count == LANES) {
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            result[lane] = element_at(from, windows[lane]);
        return result & vi_load(picks);
    }
    UNROLL
    for (int w = 0; w < count; w++) {
        const vi lanes = vi_load(picks + w * LANES);
        const vi source = load_widened(DNNB_DATA, from + windows[w] * type_bytes(DNNB_DATA), LANES);
        result = vi_select(lanes < 0, result, vi_pick(source, source, lanes));
    }
    return result;
}

INLINE void run(const shuffle_args *args, shuffle_task task, bool streams) {
    const int64_t count = DNNB_WINDOWS, picks_each = count == LANES ? LANES : count * LANES;
    const int64_t item = type_bytes(DNNB_DATA), period = args->period;
    const int64_t table = task.segment * ((period + LANES - 1) / LANES);
    const int64_t *first_windows = args->windows + table * count;
    const int32_t *first_picks = args->picks + table * picks_each;
    const char *from = args->from + task.source * item;
    char *to = args->to + task.result * item;
    for (int64_t left = task.periods; left > 0; left--) {
        const int64_t *windows = first_windows;
        const int32_t *picks = first_picks;
        for (int64_t at = 0; at < period; at += LANES) {
            if (PREFETCHES)
                __builtin_prefetch(from + windows[0] * item + PREFETCH_BYTES);
            const vi result = gathered(from, windows, picks, count);
            if (streams)
                vi_stream(to + at * item, result);
            else
                store_narrowed(DNNB_DATA, to + min_i64(at, period - LANES) * item, result, LANES);
            windows += count;
            picks += picks_each;
        }
        from += period * item;
        to += period * item;
    }
}

void shuffle_picks(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const shuffle_args *args = raw;
    const shuffle_task own = args->tasks[task];
    if (DNNB_DATA == DNNB_S32 && args->streams &&
        (origin)(args->to + 4 * own.result) % VEC_BYTES == 0) {
        run(args, own, true);
        stream_fence();
    } else {
        run(args, own, false);
    }
}
