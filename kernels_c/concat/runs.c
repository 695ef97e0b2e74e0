/* Built for DNNB_SOURCE and DNNB_RESULT, or without them for bytes that stay as they are. */
#include "concat/runs_api.h"
#include "loops/tensor.h"

#ifdef DNNB_SOURCE
enum { CONVERTS = true };
static const dnnb_type FROM = DNNB_SOURCE, TO = DNNB_RESULT;
#else
enum { CONVERTS = false };
static const dnnb_type FROM = DNNB_U8, TO = DNNB_U8;
#endif

/* Streaming stores must fill whole cache lines, so short runs are first put together in L1. */
enum { STAGE_BYTES = 512 };

/* The last piece overlaps the one before it. */
INLINE void copy_bytes(char *to, const char *from, int64_t count) {
    if (count >= VEC_BYTES) {
        for (int64_t at = 0; at + 2 * VEC_BYTES < count; at = opaque(at + 2 * VEC_BYTES)) {
            if (PREFETCHES)
                __builtin_prefetch(from + at + PREFETCH_BYTES);
            vi_store(to + at, vi_load(from + at));
            vi_store(to + at + VEC_BYTES, vi_load(from + at + VEC_BYTES));
        }
        const int64_t last = count - VEC_BYTES, before = last - min_i64(last, VEC_BYTES);
        if (PREFETCHES)
            __builtin_prefetch(from + last + PREFETCH_BYTES);
        vi_store(to + before, vi_load(from + before));
        vi_store(to + last, vi_load(from + last));
        return;
    }
    UNROLL
    for (int piece = VEC_BYTES / 2; piece > 0; piece /= 2)
        if (count >= piece) {
            memcpy(to, from, (size_t)piece);
            memcpy(to + count - piece, from + count - piece, (size_t)piece);
            return;
        }
}

INLINE void convert(char *to, const char *from, int64_t count, float scale) {
    int64_t at = 0;
    for (; at + QUAD <= count; at += QUAD) {
        quad_prefetch(FROM, from + at * type_bytes(FROM), QUAD);
        quad q = quad_load(FROM, from + at * type_bytes(FROM), QUAD);
        FOR_QUAD(v, QUAD)
            q.at[v] *= scale;
        FOR_QUAD(v, LANES * type_bytes(TO))
            vi_store(to + at * type_bytes(TO) + v * VEC_BYTES, narrowed_vector(TO, q, v));
    }
    for (; at < count; at += LANES) {
        const int64_t lanes = min_i64(LANES, count - at);
        const vf x = vf_load_as(FROM, from + at * type_bytes(FROM), lanes);
        vf_store_as(TO, to + at * type_bytes(TO), x * scale, lanes);
    }
}

/* Writes the next `count` elements, and moves the place on. */
static void fill(const runs_args *args, runs_task *restrict place, char *to, int64_t count) {
    const source_run *runs = args->runs;
    const int64_t run_count = args->run_count;
    while (count) {
        const source_run run = runs[place->run];
        const int64_t length = min_i64(count, run.length - place->skipped);
        const char *from = (const char *)run.source + place->row * run.row_bytes +
                           place->skipped * type_bytes(FROM);
        if (CONVERTS && (FROM != TO || args->scales[place->run] != 1))
            convert(to, from, length, args->scales[place->run]);
        else
            copy_bytes(to, from, length * type_bytes(FROM));
        to += length * type_bytes(TO);
        count -= length;
        place->skipped += length;
        if (place->skipped < run.length)
            return;
        place->skipped = 0;
        if (++place->run == run_count) {
            place->run = 0;
            place->row++;
        }
    }
}

void copy_runs(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const runs_args *args = raw;
    const int64_t staged = STAGE_BYTES / type_bytes(TO);
    runs_task place = args->tasks[task];
    char *to = args->to + place.first * type_bytes(TO);
    int64_t left = place.count;
    if (args->streams) {
        _Alignas(CACHE_LINE) char stage[STAGE_BYTES];
        const int64_t head = min_i64(left, (int64_t)(-(uintptr_t)to % CACHE_LINE) / type_bytes(TO));
        fill(args, &place, to, head);
        to += head * type_bytes(TO);
        left -= head;
        for (; left >= staged; left -= staged, to += STAGE_BYTES) {
            fill(args, &place, stage, staged);
            for (int at = 0; at < STAGE_BYTES; at += VEC_BYTES)
                vi_stream(to + at, vi_load(stage + at));
        }
        stream_fence();
    }
    fill(args, &place, to, left);
}
