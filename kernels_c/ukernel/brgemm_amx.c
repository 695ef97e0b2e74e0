/* The microkernel of AMX: two slabs of A against DNNB_VECTORS registers of B. The sums pass through
 * memory to the vector units, which finish one pair of slabs while the next is multiplied. */
#include "ukernel/brgemm_api.h"
#include "ukernel/finish.h"
#include "ukernel/slab.h"

enum { VECTORS = DNNB_VECTORS, ROW_BYTES = VECTORS * VEC_BYTES };
enum { ROWS_AT_ONCE = 4, MOST_LINES_AHEAD = AMX_ROWS * ROW_BYTES / CACHE_LINE };

/* Sums that are not yet results: those of the call's rows from `row` on, in the `used` slots. */
typedef struct {
    _Alignas(CACHE_LINE) char sums[AMX_SLABS * AMX_ROWS][ROW_BYTES];
    int64_t row, end;
    uint32_t used;
} backlog;

INLINE void finish_rows(int rows, const brgemm_call *call, backlog *left) {
    const int64_t row = left->row;
    uint32_t used = left->used;
    tile t;
    FOR_ROWS(r, rows) {
        const char *sums = left->sums[__builtin_ctz(used)];
        used &= used - 1;
        FOR_VECTORS(v, VECTORS) {
            t.at[r][v] = (accumulator)vi_load(sums + v * VEC_BYTES);
            if (!DNNB_BARE) {
                const char *initial = call->initial + (row + r) * call->initial_stride;
                t.at[r][v] = add_sums(t.at[r][v], (accumulator)vi_load(initial + v * VEC_BYTES));
            }
        }
    }
    left->row = row + rows;
    left->used = used;
    if (DNNB_BARE || !call->folded) {
        tile_store(&t, rows, VECTORS, call->sums + row * call->sum_stride, call->sum_stride);
        return;
    }
    tile_target to = call->target;
    to.pixels += row;
    tile_finish(&t, rows, VECTORS, call->folded, to);
}

/* At least so many rows, if it has them. */
NOINLINE void finish_backlog(const brgemm_call *call, backlog *left, int64_t rows) {
    for (; rows > 0 && left->row + ROWS_AT_ONCE <= left->end; rows -= ROWS_AT_ONCE)
        finish_rows(ROWS_AT_ONCE, call, left);
    for (; rows > 0 && left->row < left->end; rows--)
        finish_rows(1, call, left);
}

/* What each step does. */
typedef struct {
    int64_t a_bytes, rows_finished, lines_fetched;
} pace;

INLINE void multiply_slabs(int count, const slab *slabs, brgemm_call *call, backlog *left,
                           pace each) {
    const char *ahead = call->ahead, *ahead_end = call->ahead_end;
    const int64_t step_bytes = each.a_bytes / WORD_BYTES * ROW_BYTES;
    amx_clear(count, VECTORS);
    for (const brgemm_run *run = call->runs; run < call->end_runs; run++) {
        const char *a = call->a + run->offset, *b = call->b + run->first_step * step_bytes;
        for (int64_t steps = run->steps; steps > 0; steps--, a += each.a_bytes, b += step_bytes) {
            UNROLL
            for (int s = 0; s < AMX_SLABS; s++) {
                if (s < count)
                    amx_load_a(s, a + slabs[s].offset, slabs[s].stride);
                FOR_VECTORS(v, s < count ? VECTORS : 0) {
                    if (s == 0)
                        amx_load_b(v, b + v * VEC_BYTES, ROW_BYTES);
                    amx_multiply(s, v);
                }
            }
            for (int64_t i = 0; i < each.lines_fetched && ahead < ahead_end; i++) {
                __builtin_prefetch(ahead, 0, 2);
                ahead += CACHE_LINE;
            }
            if (left->row < left->end)
                finish_backlog(call, left, each.rows_finished);
        }
    }
    call->ahead = ahead;
    if (left->row < left->end)
        finish_backlog(call, left, INT64_MAX);
    amx_store(count, VECTORS, left->sums[0], ROW_BYTES);
}

static pace pace_of(const brgemm_call *call, int64_t rows, int64_t a_bytes) {
    uint32_t steps = 1;
    for (const brgemm_run *run = call->runs; run < call->end_runs; run++)
        steps += (uint32_t)run->steps;
    steps -= steps > 1;
    const int64_t pairs = (rows - 1) / (AMX_SLABS * AMX_ROWS) + 1;
    const int64_t lines = (call->ahead_end - call->ahead) / CACHE_LINE;
    return (pace){
        .a_bytes = a_bytes,
        .rows_finished = (AMX_SLABS * AMX_ROWS + steps - 1) / steps,
        .lines_fetched = min_i64(lines / (pairs * steps) + 1, MOST_LINES_AHEAD),
    };
}

static void fetch_results(const brgemm_call *call, int64_t first, int64_t end) {
    const tile_target to = call->target;
    for (int64_t row = first; row < end; row++) {
        FOR_VECTORS(v, VECTORS)
            __builtin_prefetch(to.base + to.vectors[v] + to.pixels[row], 1);
    }
}

void brgemm_setup(int64_t a_bytes) { amx_claim((int)a_bytes); }

void brgemm(brgemm_call *call, int64_t rows, int64_t tiles) {
    const int64_t *a_rows = call->a_rows, count = rows * tiles;
    if (count == 0)
        return;
    amx_config config;
    amx_shapes shapes = amx_read_shapes(&config);
    int *heights = shapes.heights;
    const pace each = pace_of(call, count, shapes.a_bytes);
    backlog left;
    left.row = left.end = 0;
    for (int64_t row = 0; row < count;) {
        slab slabs[AMX_SLABS];
        int made = 0;
        bool fit = true;
        for (; made < AMX_SLABS && row < count; row += slabs[made++].rows) {
            slab *s = &slabs[made];
            *s = slab_from(a_rows + row, count - row);
            if (slab_fit(s, heights[made], a_rows[0], a_rows[count - 1]))
                continue;
            /* Full height suits the most slabs to come. */
            fit = false;
            heights[made] =
                slab_fit(s, AMX_ROWS, a_rows[0], a_rows[count - 1]) ? AMX_ROWS : slab_height(s);
        }
        if (!fit)
            amx_configure(shapes);
        if (!DNNB_BARE && call->fetches_target)
            fetch_results(call, left.end, row);
        if (made == AMX_SLABS)
            multiply_slabs(AMX_SLABS, slabs, call, &left, each);
        else
            multiply_slabs(1, slabs, call, &left, each);
        left.used = slabs[0].used | (made == AMX_SLABS ? slabs[1].used << AMX_ROWS : 0);
        left.end = row;
    }
    finish_backlog(call, &left, INT64_MAX);
}
