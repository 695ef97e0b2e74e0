/* Built for the type DNNB_DATA, and for pairs that are DNNB_ADJACENT or lie in two halves. With
 * DNNB_STREAMS all vectors are whole and aligned, and bypass the caches. */
#include "rope/rope_api.h"
#include "simd/convert.h"

enum { FLOAT_BYTES = 4, ITEM_BYTES = DNNB_DATA == DNNB_F32 ? 4 : 2 };

typedef struct {
    const char *from, *table;
    char *to;
} head;

INLINE vf load(head h, int64_t at, int64_t lanes) {
    return vf_load_as(DNNB_DATA, h.from + at * ITEM_BYTES, lanes);
}

INLINE void store(head h, int64_t at, vf values, int64_t lanes) {
    if (DNNB_STREAMS)
        vi_stream(h.to + at * ITEM_BYTES, (vi)values);
    else
        vf_store_as(DNNB_DATA, h.to + at * ITEM_BYTES, values, lanes);
}

INLINE void turn_halves(head h, int64_t at, int64_t half, int64_t lanes) {
    const vf first = load(h, at, lanes), second = load(h, half + at, lanes);
    const vf cosine = vf_load(h.table + at * FLOAT_BYTES);
    const vf sine = vf_load(h.table + (half + at) * FLOAT_BYTES);
    store(h, at, vf_fma(first, cosine, -(second * sine)), lanes);
    store(h, half + at, vf_fma(first, sine, second * cosine), lanes);
}

INLINE void turn_neighbours(head h, int64_t at, int64_t lanes) {
    const vi lane = vi_lane_numbers(), both = vi_load(h.table + at * FLOAT_BYTES);
    const vi first_sign = ((lane & 1) == 0) & INT32_MIN;
    const vf cosine = (vf)vi_pick(both, both, lane & ~1);
    const vf sine = (vf)(vi_pick(both, both, lane | 1) ^ first_sign);
    const vf values = load(h, at, lanes);
    store(h, at, vf_fma(values, cosine, (vf)vi_exchange((vi)values, 1) * sine), lanes);
}

INLINE void turn(head h, int64_t at, int64_t count, int64_t lanes) {
    if (DNNB_ADJACENT)
        turn_neighbours(h, at, lanes);
    else
        turn_halves(h, at, count, lanes);
}

INLINE void turn_head(head h, int64_t turned, int64_t size) {
    const int64_t count = DNNB_ADJACENT ? turned : turned / 2;
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES)
        turn(h, at, count, LANES);
    if (at < count)
        turn(h, at, count, count - at);
    if (h.from == h.to)
        return;
    for (at = turned; at + LANES <= size; at += LANES)
        store(h, at, load(h, at, LANES), LANES);
    if (at < size)
        store(h, at, load(h, at, size - at), size - at);
}

void rope_heads(const void *raw, int64_t number, int64_t thread) {
    (void)thread;
    const rope_args args = *(const rope_args *)raw;
    const rope_task task = args.tasks[number];
    for (int64_t outer = 0; outer < task.outer; outer++) {
        int64_t data = task.data + outer * args.outer.data;
        const char *table = args.table + task.table + outer * args.outer.table;
        for (int64_t i = 0; i < task.inner;
             i++, data += args.inner.data, table += args.inner.table) {
            for (int64_t at = 0; args.ahead && at < args.size * ITEM_BYTES; at += CACHE_LINE)
                __builtin_prefetch(args.from + data + at + args.ahead);
            turn_head((head){args.from + data, table, args.to + data}, args.turned, args.size);
        }
    }
    if (DNNB_STREAMS)
        stream_fence();
}
