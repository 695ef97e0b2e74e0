/* Attention for a few rows on many keys, whose time goes into reading those. */
#include "sdpa/streaming.h"

enum { BYTES_AHEAD = 1024 };

INLINE lines lines_of(const sdpa_matrix *m, dnnb_type type, int64_t head, int64_t key,
                      int64_t count) {
    const char *data = key_of(m, type, head, key);
    const int64_t size = m->has_key_lines ? m->size : count;
    const int64_t ahead = max_i64(1, BYTES_AHEAD / (size * type_bytes(type)));
    return (lines){data, m->line_bytes, m->has_key_lines ? count : m->size, size,
                   ahead * m->line_bytes};
}

NOINLINE void find_scores(floats scores, floats queries, lines keys, bool has_key_lines) {
    if (has_key_lines)
        add_dot_products(scores, DNNB_K, queries, keys);
    else
        add_scaled_lines(scores, DNNB_K, queries, keys);
}

NOINLINE void add_values(floats results, floats weights, lines values, bool has_key_lines) {
    if (has_key_lines)
        add_scaled_lines(results, DNNB_V, weights, values);
    else
        add_dot_products(results, DNNB_V, weights, values);
}

INLINE sdpa_statistics *statistics_of(const sdpa_args *args, char *part) {
    return (sdpa_statistics *)(part + rounded_up(args->v.size, LANES) * FLOAT_BYTES);
}

/* Turns one row's scores into weights, and brings its earlier sums to the new maximum. */
NOINLINE void weigh(const sdpa_args *args, const sdpa_task *task, int64_t row, int32_t key,
                    int32_t count, vf *restrict scores, char *part) {
    sdpa_statistics *so_far = statistics_of(args, part);
    const int32_t first = args->firsts[row] - key;
    const int32_t end = (int32_t)min_i64(count, args->ends[row] - key);
    const int32_t vectors = (count + LANES - 1) / LANES;
    if (args->cap)
        for (int32_t v = 0; v < vectors; v++)
            scores[v] = capped(scores[v], args->cap);
    if (args->mask) {
        const char *mask = args->mask + task->mask + args->mask_rows[row];
        for (int32_t v = 0; v < vectors; v++)
            scores[v] += load_at(DNNB_MASK, mask, key + v * LANES, key + count);
    }
    vf maximum = vf_splat(so_far->maximum), sum = {0};
    for (int32_t v = 0; v < vectors; v++) {
        const vi places = vi_lane_numbers() + v * LANES;
        if (v * LANES < first || (v + 1) * LANES > end)
            scores[v] = only_if((places >= first) & (places < end), scores[v]);
        maximum = raised(maximum, scores[v]);
    }
    UNROLL
    for (int distance = 1; distance < LANES; distance *= 2)
        maximum = raised(maximum, (vf)vi_exchange((vi)maximum, distance));
    for (int32_t v = 0; v < vectors; v++)
        sum += scores[v] = vf_exp_normal(scores[v] - maximum);
    const vf gain = vf_exp_normal(so_far->maximum - maximum);
    *so_far = (sdpa_statistics){maximum[0], so_far->sum * gain[0] + vf_sum(sum)};
    for (int64_t v = 0; v * LANES < args->v.size; v++)
        ((vf *)part)[v] *= gain;
}

void sdpa_part(const void *raw, int64_t number, int64_t thread) {
    const sdpa_args *args = raw;
    const sdpa_task *task = &args->tasks[number];
    const int64_t rows = rounded_up(task->rows, ROWS), size = rounded_up(args->k.size, LANES);
    char *parts = args->parts + task->slot * args->part_bytes;
    float *queries = (float *)buffer_of(args->queries, thread);
    const floats scores = {(float *)buffer_of(args->scores, thread), args->block + 2 * LANES};
    memset(parts, 0, (size_t)(rows * args->part_bytes));
    for (int64_t r = 0; r < rows; r++) {
        const char *query = args->q + task->q + args->q_rows[r];
        for (int64_t at = 0; at < size; at += LANES)
            vf_store(queries + r * size + at,
                     args->scale * load_at(DNNB_Q, query, at, args->k.size));
        statistics_of(args, parts + r * args->part_bytes)->maximum = NO_MAXIMUM;
    }
    for (int64_t key = task->first_key; key < task->end_key; key += args->block) {
        const int64_t count = min_i64(args->block, task->end_key - key);
        const lines keys = lines_of(&args->k, DNNB_K, task->k, key, count);
        const lines values = lines_of(&args->v, DNNB_V, task->v, key, count);
        for (int64_t row = 0; row < rows; row += ROWS) {
            char *results = parts + row * args->part_bytes;
            FOR_ROWS(r)
                memset(scores.data + r * scores.stride, 0, (size_t)(count + LANES) * FLOAT_BYTES);
            find_scores(scores, (floats){queries + row * size, size}, keys, args->k.has_key_lines);
            for (int r = 0; r < ROWS; r++)
                weigh(args, task, row + r, (int32_t)key, (int32_t)count,
                      (vf *)(scores.data + r * scores.stride), results + r * args->part_bytes);
            add_values((floats){(float *)results, args->part_bytes / FLOAT_BYTES}, scores, values,
                       args->v.has_key_lines);
        }
    }
}

void sdpa_merge(const void *raw, int64_t head, int64_t thread) {
    (void)thread;
    const sdpa_args *args = raw;
    const sdpa_task *tasks = &args->tasks[head * args->part_count];
    for (int64_t r = 0; r < tasks->rows; r++) {
        vf *result = (vf *)(args->parts + (tasks->slot + r) * args->part_bytes);
        const sdpa_statistics *own = statistics_of(args, (char *)result);
        vf maximum = vf_splat(own->maximum), sum = vf_splat(own->sum);
        for (int64_t i = 1; i < args->part_count; i++) {
            char *part = args->parts + (tasks[i].slot + r) * args->part_bytes;
            const sdpa_statistics *other = statistics_of(args, part);
            const vf higher = raised(maximum, vf_splat(other->maximum));
            const vf gain = vf_exp_normal(maximum - higher);
            const vf other_gain = vf_exp_normal(other->maximum - higher);
            for (int64_t v = 0; v * LANES < args->v.size; v++)
                result[v] = vf_fma(result[v], gain, ((const vf *)part)[v] * other_gain);
            sum = vf_fma(sum, gain, other->sum * other_gain);
            maximum = higher;
        }
        const vf gain = reciprocal_of_sum(sum);
        for (int64_t at = 0; at < args->v.size; at += LANES)
            store_at(DNNB_DST, args->dst + tasks->dst + args->dst_rows[r], at, args->v.size,
                     result[at / LANES] * gain);
    }
}
