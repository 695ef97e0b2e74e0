/* The gradients of attention. With P the weights and dO the gradient of the result:
 *
 *   dS = P * (dO V' - rowsum(dO * O)),  dQ = scale dS K,  dK = scale dS' Q,  dV = P' dO */
#include "sdpa/panels.h"

/* A chunk of rows. `weights` and `slopes` are P and dS, with a line of all its rows for each key.
 */
typedef struct {
    const sdpa_backward_args *own;
    const sdpa_args *args;
    const sdpa_task *task;
    int64_t first_row, panel_count, line_bytes;
    int64_t query_bytes, gradient_bytes, query_line, gradient_line;
    panel *panels;
    char *queries, *gradients, *results, *query_rows, *gradient_rows, *weights, *slopes, *biases;
    vf ones[VECTORS];
} chunk;

/* Its lines are filled up with zeros, to whole panels. */
INLINE void widen_rows(char *to, int64_t line, dnnb_type type, const char *base,
                       const int64_t *rows, int64_t size) {
    for (int64_t r = 0; r < WIDTH; r++, to += line) {
        memset(to + size / WIDTH * PANEL_BYTES, 0, size % WIDTH ? PANEL_BYTES : 0);
        widen_line(to, type, base + rows[r], size);
    }
}

/* A panel's `sum` becomes the reciprocal, and a line after its dO gets rowsum(dO * O). */
INLINE void load_rows(const chunk *c, int64_t i) {
    const sdpa_args *args = c->args;
    const sdpa_task *task = c->task;
    const int64_t row = c->first_row + i * WIDTH, done = row - task->first_row;
    const char *q = args->q + task->q, *diff_dst = c->own->diff_dst + task->dst;
    char *gradients = c->gradients + i * c->gradient_bytes;
    panel *p = &c->panels[i];
    start_panel(p, args, row);
    load_panel(c->queries + i * c->query_bytes, DNNB_Q, q, args->q_rows + row, args->k.size,
               args->scale);
    load_panel(gradients, DNNB_DST, diff_dst, args->dst_rows + row, args->v.size, 1);
    widen_rows(c->query_rows + i * WIDTH * c->query_line, c->query_line, DNNB_Q, q,
               args->q_rows + row, args->k.size);
    widen_rows(c->gradient_rows + i * WIDTH * c->gradient_line, c->gradient_line, DNNB_DST,
               diff_dst, args->dst_rows + row, args->v.size);
    vf *means = (vf *)(gradients + c->gradient_bytes) - VECTORS;
    for (int64_t r = 0; r < WIDTH; r++) {
        const char *line = c->gradient_rows + (i * WIDTH + r) * c->gradient_line;
        const char *result = args->dst + task->dst + args->dst_rows[row + r];
        vf sum = {0};
        for (int64_t at = 0; at < args->v.size; at += LANES)
            sum = vf_fma(vf_load(line + at * FLOAT_BYTES),
                         load_at(DNNB_DST, result, at, args->v.size), sum);
        means[r / LANES][r % LANES] = vf_sum(sum);
        if (done + r < task->rows) {
            p->maximum[r / LANES][r % LANES] = args->statistics[task->slot + done + r].maximum;
            p->sum[r / LANES][r % LANES] = args->statistics[task->slot + done + r].sum;
        }
    }
    FOR_VECTORS(v, VECTORS)
        p->sum[v] = reciprocal_of_sum(p->sum[v]);
}

/* From the sums of the two products, which it overwrites. The slopes get the scale too. */
NOINLINE void find_slopes(const chunk *c, int64_t i, key_range keys) {
    const sdpa_args args = *c->args;
    const panel p = c->panels[i];
    const int64_t row = c->first_row + i * WIDTH;
    const vf *means = (const vf *)(c->gradients + (i + 1) * c->gradient_bytes) - VECTORS;
    for (int64_t key = keys.first, line = 0; key < keys.end; key++, line++) {
        vf *weights = (vf *)(c->weights + line * c->line_bytes) + i * VECTORS;
        vf *slopes = (vf *)(c->slopes + line * c->line_bytes) + i * VECTORS;
        FOR_VECTORS(v, VECTORS) {
            vf score = weights[v], gain = vf_splat(args.scale);
            if (args.cap) {
                score = capped(score, args.cap);
                gain *= 1 - (score / args.cap) * (score / args.cap);
            }
            if (args.mask)
                score += ((const vf *)c->biases)[line * VECTORS + v];
            if (key < p.all.first || key >= p.all.end)
                score = only_if(sees(&args, row + v * LANES, key), score);
            weights[v] = vf_exp_normal(score - p.maximum[v]) * p.sum[v];
            slopes[v] = weights[v] * gain * (slopes[v] - means[v]);
        }
    }
}

/* Adds A x B to the lines of these keys, where B has a line for each row of the chunk. */
INLINE void add_to_keys(const chunk *c, key_range keys, int64_t offset, const char *a,
                        const char *b, int64_t b_line, int64_t size) {
    char *sums = c->own->sums + c->task->sums + keys.first * c->own->sum_bytes + offset;
    for (int64_t at = 0; at < size * FLOAT_BYTES; at += PANEL_BYTES)
        multiply(&(product){{a, c->line_bytes, WORD_BYTES},
                            b + at,
                            sums + at,
                            b_line,
                            c->own->sum_bytes,
                            keys.end - keys.first,
                            c->panel_count * WIDTH,
                            c->ones});
}

INLINE void take_block(const chunk *c, key_range block, int64_t thread) {
    const sdpa_args *args = c->args;
    const int64_t count = block.end - block.first, line = c->line_bytes;
    const factor keys =
        widen_block(buffer_of(args->keys, thread), DNNB_K, &args->k, c->task->k, block);
    const factor values =
        widen_block(buffer_of(args->values, thread), DNNB_V, &args->v, c->task->v, block);
    for (int64_t i = 0; i < c->panel_count; i++) {
        char *slopes = c->slopes + i * PANEL_BYTES;
        if (args->mask)
            load_biases(c->biases, args, c->task, c->first_row + i * WIDTH, block);
        multiply(&(product){keys, c->queries + i * c->query_bytes, c->weights + i * PANEL_BYTES,
                            PANEL_BYTES, line, count, args->k.size, NULL});
        multiply(&(product){values, c->gradients + i * c->gradient_bytes, slopes, PANEL_BYTES, line,
                            count, args->v.size, NULL});
        find_slopes(c, i, block);
        multiply(&(product){transposed(keys), slopes, c->results + i * c->query_bytes, line,
                            PANEL_BYTES, args->k.size, count, c->ones});
    }
    add_to_keys(c, block, 0, c->slopes, c->query_rows, c->query_line, args->k.size);
    add_to_keys(c, block, c->own->value_sums, c->weights, c->gradient_rows, c->gradient_line,
                args->v.size);
}

void sdpa_backward(const void *raw, int64_t number, int64_t thread) {
    const sdpa_backward_args *own = raw;
    const sdpa_args *args = &own->forward;
    const sdpa_task *task = &args->tasks[number];
    chunk c = {.own = own,
               .args = args,
               .task = task,
               .line_bytes = spaced_line(own->chunk),
               .query_bytes = rounded_up(args->k.size, LANES) * PANEL_BYTES,
               .gradient_bytes = (rounded_up(args->v.size, LANES) + 1) * PANEL_BYTES,
               .query_line = spaced_line(rounded_up(args->k.size, WIDTH)),
               .gradient_line = spaced_line(rounded_up(args->v.size, WIDTH)),
               .panels = (panel *)buffer_of(args->panels, thread),
               .queries = buffer_of(args->queries, thread),
               .gradients = buffer_of(own->gradients, thread),
               .results = buffer_of(args->results, thread),
               .query_rows = buffer_of(own->query_rows, thread),
               .gradient_rows = buffer_of(own->gradient_rows, thread),
               .weights = buffer_of(args->scores, thread),
               .slopes = buffer_of(own->slopes, thread),
               .biases = buffer_of(args->biases, thread)};
    FOR_VECTORS(v, VECTORS)
        c.ones[v] = vf_splat(1);
    memset(own->sums + task->sums, 0, (size_t)(own->key_count * own->sum_bytes));
    for (int64_t done = 0; done < task->rows; done += own->chunk) {
        const int64_t rows = min_i64(own->chunk, task->rows - done);
        key_range seen = {INT32_MAX, 0};
        c.first_row = task->first_row + done;
        c.panel_count = (rows + WIDTH - 1) / WIDTH;
        memset(c.results, 0, (size_t)(c.panel_count * c.query_bytes));
        for (int64_t i = 0; i < c.panel_count; i++) {
            load_rows(&c, i);
            seen.first = min_i64(seen.first, c.panels[i].some.first);
            seen.end = max_i64(seen.end, c.panels[i].some.end);
        }
        for (int64_t key = seen.first; key < seen.end; key += args->block)
            take_block(&c, (key_range){key, min_i64(key + args->block, seen.end)}, thread);
        for (int64_t i = 0; i < c.panel_count; i++)
            store_panel(DNNB_Q, own->diff_q + task->q, args->q_rows + c.first_row + i * WIDTH,
                        rows - i * WIDTH, c.results + i * c.query_bytes, args->k.size, c.ones);
    }
}

void sdpa_add_sums(const void *raw, int64_t number, int64_t thread) {
    (void)thread;
    const sdpa_sum_args args = *(const sdpa_sum_args *)raw;
    const sdpa_sum_task task = args.tasks[number];
    for (int64_t key = 0; key < task.keys; key++)
        for (int64_t at = 0; at < args.size; at += LANES) {
            const char *from = args.from + task.from + key * args.from_line + at * FLOAT_BYTES;
            vf sum = vf_load(from);
            for (int64_t part = 1; part < args.count; part++)
                sum += vf_load(from + part * args.stride);
            store_at(args.type, args.to + task.to + key * args.to_line, at, args.size, sum);
        }
}
