/* Attention for many rows. With DNNB_ARITHMETIC_BF16, both products take pairs of bf16. */
#include "sdpa/pairs.h"

#ifdef DNNB_ARITHMETIC_BF16
enum { PER_WORD = 2 };
#else
enum { PER_WORD = 1 };
#endif

typedef struct {
    const sdpa_args *args;
    const sdpa_task *task;
    factor keys, values;
    key_range block;
    char *scores, *biases;
    int64_t query_bytes, result_bytes;
} work;

INLINE void hide_keys(const work *w, int64_t row, int64_t first_key, int64_t first, int64_t end) {
    vf *scores = (vf *)w->scores + (first - first_key) * VECTORS;
    for (int64_t key = first; key < end; key++, scores += VECTORS)
        FOR_VECTORS(v, VECTORS)
            scores[v] = only_if(sees(w->args, row + v * LANES, key), scores[v]);
}

/* Of the sums of the first product, makes what the softmax takes. */
INLINE void finish_scores(const work *w, const panel *p, int64_t row, key_range keys) {
    const sdpa_args *args = w->args;
    const int64_t count = (keys.end - keys.first) * VECTORS;
    const float scale = args->scale, cap = args->cap;
    vf *scores = (vf *)w->scores;
    const vf *biases = (const vf *)w->biases;
    if (PER_WORD > 1)
        for (int64_t i = 0; i < count; i++)
            scores[i] *= scale;
    if (cap)
        for (int64_t i = 0; i < count; i++)
            scores[i] = capped(scores[i], cap);
    if (args->mask)
        for (int64_t i = 0; i < count; i++)
            scores[i] += biases[i];
    const int64_t plain = min_i64(max_i64(p->all.first, keys.first), keys.end);
    hide_keys(w, row, keys.first, keys.first, plain);
    hide_keys(w, row, keys.first, max_i64(plain, p->all.end), keys.end);
}

/* Turns the scores into weights. `gains` bring the earlier sums to the new maximum. */
NOINLINE void weigh(vf *restrict scores, int64_t keys, panel *restrict p, vf *restrict gains) {
    vf maximum[2][VECTORS], sum[VECTORS] = {{0}};
    FOR_VECTORS(v, VECTORS) {
        maximum[0][v] = maximum[1][v] = p->maximum[v];
        scores[keys * VECTORS + v] = vf_splat(-INFINITY);
    }
    for (int64_t key = 0; key < keys; key += 2)
        FOR_VECTORS(v, VECTORS) {
            maximum[0][v] = raised(maximum[0][v], scores[key * VECTORS + v]);
            maximum[1][v] = raised(maximum[1][v], scores[(key + 1) * VECTORS + v]);
        }
    FOR_VECTORS(v, VECTORS)
        maximum[0][v] = raised(maximum[0][v], maximum[1][v]);
    for (int64_t key = 0; key < keys; key += PER_WORD)
        FOR_VECTORS(v, VECTORS) {
            vf weights[PER_WORD];
            UNROLL
            for (int i = 0; i < PER_WORD; i++) {
                weights[i] = vf_exp_normal(scores[(key + i) * VECTORS + v] - maximum[0][v]);
                sum[v] += weights[i];
            }
            scores[key / PER_WORD * VECTORS + v] =
                PER_WORD > 1 ? (vf)rounded_pair(weights[0], weights[PER_WORD - 1]) : weights[0];
        }
    FOR_VECTORS(v, VECTORS) {
        gains[v] = vf_exp_normal(p->maximum[v] - maximum[0][v]);
        p->maximum[v] = maximum[0][v];
        p->sum[v] = vf_fma(p->sum[v], gains[v], sum[v]);
    }
}

INLINE void attend(const work *w, panel *p, int64_t row, const char *queries, char *results) {
    const sdpa_args *args = w->args;
    const int64_t skipped = max_i64(0, p->some.first - w->block.first) / PER_WORD * PER_WORD;
    const key_range keys = {w->block.first + skipped, min_i64(w->block.end, p->some.end)};
    const int64_t count = keys.end - keys.first;
    if (count <= 0 || (args->mask && !load_biases(w->biases, args, w->task, row, keys)))
        return;
    multiply(&(product){from_row(w->keys, skipped), queries, w->scores, PANEL_BYTES, PANEL_BYTES,
                        count, args->k.size / PER_WORD, NULL});
    finish_scores(w, p, row, keys);
    vf gains[VECTORS];
    weigh((vf *)w->scores, count, p, gains);
    multiply(&(product){transposed(from_row(w->values, skipped / PER_WORD)), w->scores, results,
                        PANEL_BYTES, PANEL_BYTES, args->v.size, (count + PER_WORD - 1) / PER_WORD,
                        gains});
}

INLINE void finish_panel(const work *w, const panel *p, int64_t done, const char *results) {
    const sdpa_args *args = w->args;
    const int64_t count = min_i64(WIDTH, w->task->rows - done);
    vf gains[VECTORS];
    FOR_VECTORS(v, VECTORS)
        gains[v] = reciprocal_of_sum(p->sum[v]);
    store_panel(DNNB_DST, args->dst + w->task->dst, args->dst_rows + w->task->first_row + done,
                count, results, args->v.size, gains);
    for (int64_t i = 0; args->statistics && i < count; i++)
        args->statistics[w->task->slot + done + i] =
            (sdpa_statistics){p->maximum[i / LANES][i % LANES], p->sum[i / LANES][i % LANES]};
}

void sdpa_forward(const void *raw, int64_t number, int64_t thread) {
    const sdpa_args *args = raw;
    const sdpa_task *task = &args->tasks[number];
    const int64_t count = (task->rows + WIDTH - 1) / WIDTH;
    panel *panels = (panel *)buffer_of(args->panels, thread);
    char *queries = buffer_of(args->queries, thread), *results = buffer_of(args->results, thread);
    char *keys = buffer_of(args->keys, thread), *values = buffer_of(args->values, thread);
    work w = {.args = args,
              .task = task,
              .scores = buffer_of(args->scores, thread),
              .biases = buffer_of(args->biases, thread),
              .query_bytes = rounded_up(args->k.size / PER_WORD, LANES) * PANEL_BYTES,
              .result_bytes = rounded_up(args->v.size, LANES) * PANEL_BYTES};
    memset(results, 0, (size_t)(count * w.result_bytes));
    for (int64_t i = 0, row = task->first_row; i < count; i++, row += WIDTH) {
        start_panel(&panels[i], args, row);
        load_panel(queries + i * w.query_bytes, PER_WORD > 1 ? DNNB_F32 : DNNB_Q, args->q + task->q,
                   args->q_rows + row, args->k.size / PER_WORD, PER_WORD > 1 ? 1 : args->scale);
    }
    for (int64_t key = task->first_key; key < task->end_key; key += args->block) {
        w.block = (key_range){key, min_i64(key + args->block, task->end_key)};
        w.keys = PER_WORD > 1 ? pair_keys(keys, &args->k, task->k, w.block)
                              : widen_block(keys, DNNB_K, &args->k, task->k, w.block);
        w.values = PER_WORD > 1 ? pair_values(values, &args->v, task->v, w.block)
                                : widen_block(values, DNNB_V, &args->v, task->v, w.block);
        for (int64_t i = 0; i < count; i++)
            attend(&w, &panels[i], task->first_row + i * WIDTH, queries + i * w.query_bytes,
                   results + i * w.result_bytes);
    }
    for (int64_t i = 0; i < count; i++)
        finish_panel(&w, &panels[i], i * WIDTH, results + i * w.result_bytes);
}
