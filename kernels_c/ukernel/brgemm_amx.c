/* The microkernel of AMX: two slabs of A against DNNB_VECTORS registers of B.
 *
 * L2 can deliver only one of the factors as fast as they are multiplied. So a pair of slabs stays
 * in L1 while it meets each of the call's panels, which stream past. A tile's sums are held in
 * their registers until the first step of the next, whose products hide the stores. */
#include "ukernel/backlog.h"
#include "ukernel/slab.h"

/* Which factors are loaded so as to stay in L1. That pays for A well beyond L1's 48 KiB. */
typedef enum { KEEPS_A, KEEPS_BOTH, KEEPS_NEITHER } keeping;
enum { MOST_BYTES_OF_A = 80 << 10, MOST_BYTES_OF_B = 20 << 10 };

typedef struct {
    /* The sums that are `held` go to one buffer, while those `left` wait in the other. */
    _Alignas(CACHE_LINE) char buffers[2][PAIR_ROWS * SUM_ROW_BYTES];
    backlog held, left;
    brgemm_call *call;
    slab slabs[AMX_SLABS];
    /* What each step does. */
    int64_t a_bytes, b_bytes, b_stride, to_next_vector, rows_finished, lines_fetched;
} pipeline;

/* Once the held sums are stored, and none are left. */
INLINE void advance(pipeline *p) {
    p->left = p->held;
    p->held.sums = p->buffers[p->held.sums == p->buffers[0]];
    p->held.end = 0;
}

NOINLINE void drain(pipeline *p, int slabs) {
    if (p->held.end == 0)
        return;
    amx_store(slabs, VECTORS, (char *)p->held.sums, SUM_ROW_BYTES);
    if (p->left.done < p->left.end)
        finish_backlog(p->call, &p->left, PAIR_ROWS);
    advance(p);
    finish_backlog(p->call, &p->left, PAIR_ROWS);
}

INLINE void multiply(int slabs, const pipeline *p, const char *a, const char *b, bool is_first,
                     keeping kept) {
    UNROLL
    for (int s = 0; s < AMX_SLABS; s++) {
        if (s < slabs)
            amx_load_a(s, a + p->slabs[s].offset, p->slabs[s].stride, kept != KEEPS_NEITHER);
        FOR_VECTORS(v, s < slabs ? VECTORS : 0) {
            if (s == 0)
                amx_load_b(v, b + v * p->to_next_vector, p->b_stride, kept == KEEPS_BOTH);
            if (is_first) {
                amx_store_one(s, v, (char *)p->held.sums, SUM_ROW_BYTES);
                amx_clear(s, v);
            }
            amx_multiply(s, v);
        }
    }
}

INLINE void fetch_ahead(brgemm_call *call, int64_t lines) {
    const char *ahead = call->ahead;
    if (ahead >= call->ahead_end)
        return;
    for (; lines > 0; lines--, ahead += CACHE_LINE)
        __builtin_prefetch(ahead, 0, 2);
    call->ahead = ahead;
}

/* The slabs against each panel. There must be a step. */
INLINE void sweep(int slabs, pipeline *p, const tile_rows *rows, bool plain, keeping kept) {
    brgemm_call *call = p->call;
    plain_backlog left;
    if (plain)
        left = as_plain(call, &p->left);
    for (int64_t panel = 0; panel <= call->more.panels; panel++) {
        bool is_first = true;
        for (const brgemm_run *run = call->runs; run < call->end_runs; run++) {
            const char *a = call->a + run->offset;
            const char *b = call->b + panel * call->more.b + run->first_step * p->b_bytes;
            for (int64_t steps = run->steps; steps > 0; steps--, a += p->a_bytes, b += p->b_bytes) {
                if (is_first)
                    multiply(slabs, p, a, b, true, kept);
                else
                    multiply(slabs, p, a, b, false, kept);
                fetch_ahead(call, p->lines_fetched);
                if (plain)
                    finish_plainly(call, &left, p->rows_finished);
                else if (p->left.done < p->left.end)
                    finish_backlog(call, &p->left, p->rows_finished);
                if (is_first) {
                    amx_fence(p->buffers);
                    advance(p);
                    if (plain)
                        left = as_plain(call, &p->left);
                }
                is_first = false;
            }
        }
        p->held.rows = rows;
        p->held.panel = panel;
        p->held.end = rows->count;
    }
    if (plain)
        p->left.done = left.done;
}

typedef void (*sweeper)(pipeline *p, const tile_rows *rows);

#define SWEEPER(name, slabs, plain, kept)                                                          \
    NOINLINE void name(pipeline *p, const tile_rows *rows) { sweep(slabs, p, rows, plain, kept); }
SWEEPER(sweep_one, 1, false, KEEPS_A)
SWEEPER(sweep_any, AMX_SLABS, false, KEEPS_A)
SWEEPER(sweep_plain, AMX_SLABS, true, KEEPS_A)
SWEEPER(sweep_small, AMX_SLABS, true, KEEPS_BOTH)
SWEEPER(sweep_long, AMX_SLABS, true, KEEPS_NEITHER)

/* Without a step, the sums are zeros. */
NOINLINE void sweep_nothing(pipeline *p, const tile_rows *rows) {
    memset(p->buffers[0], 0, sizeof p->buffers[0]);
    for (int64_t panel = 0; panel <= p->call->more.panels; panel++)
        finish_backlog(p->call, &(backlog){rows, p->buffers[0], panel, 0, rows->count}, PAIR_ROWS);
}

/* Cuts up to two slabs off the rows from `row` on, and says what heights the registers need. */
INLINE int next_slabs(slab *slabs, int *heights, const int64_t *a_rows, int64_t row,
                      int64_t count) {
    int made = 0;
    for (; made < AMX_SLABS && row < count; row += slabs[made++].rows) {
        slab *s = &slabs[made];
        *s = slab_from(a_rows + row, count - row);
        if (slab_fit(s, heights[made], a_rows[0], a_rows[count - 1]))
            continue;
        /* Full height suits the most slabs to come. */
        heights[made] =
            slab_fit(s, AMX_ROWS, a_rows[0], a_rows[count - 1]) ? AMX_ROWS : slab_height(s);
    }
    return made;
}

/* A tile is finished within as many steps as it has, and the prefetching within the rows to come.
 */
INLINE void set_pace(pipeline *p, int64_t rows, uint32_t steps) {
    enum { MOST_LINES_AHEAD = AMX_ROWS * SUM_ROW_BYTES / CACHE_LINE };
    const brgemm_call *call = p->call;
    const int64_t pairs = (rows + call->rows_after - 1) / PAIR_ROWS + 1;
    const int64_t lines = (call->ahead_end - call->ahead) / CACHE_LINE;
    p->rows_finished = (PAIR_ROWS / GROUP_ROWS + steps - 1) / steps * GROUP_ROWS;
    p->lines_fetched =
        min_i64(lines / (pairs * (call->more.panels + 1) * steps) + 1, MOST_LINES_AHEAD);
}

/* Several runs are the taps of a filter, which share their lines of A however many they are. */
INLINE sweeper sweeper_for(const pipeline *p, int64_t steps) {
    const brgemm_call *call = p->call;
    if (!is_plain(call))
        return sweep_any;
    if ((call->more.panels + 1) * steps * p->b_bytes <= MOST_BYTES_OF_B)
        return sweep_small;
    const bool is_long = steps * p->a_bytes * PAIR_ROWS > MOST_BYTES_OF_A;
    return is_long && call->end_runs == call->runs + 1 ? sweep_long : sweep_plain;
}

void brgemm_setup(int64_t a_bytes) { amx_claim((int)a_bytes); }

void brgemm(brgemm_call *call, int64_t height, int64_t tiles) {
    const int64_t count = height * tiles;
    amx_config config;
    amx_shapes shapes = amx_read_shapes(&config);
    int64_t steps = 0;
    for (const brgemm_run *run = call->runs; run < call->end_runs; run++)
        steps += run->steps;
    /* Three tiles are under way, each of which may have other rows. */
    tile_rows lists[3];
    pipeline p;
    p.call = call;
    p.held = p.left = (backlog){.rows = lists, .sums = p.buffers[0]};
    p.a_bytes = shapes.a_bytes;
    p.b_bytes = shapes.a_bytes / WORD_BYTES * SUM_ROW_BYTES;
    p.b_stride = call->b_is_by_word ? SUM_ROW_BYTES : VEC_BYTES;
    p.to_next_vector = call->b_is_by_word ? VEC_BYTES : p.b_bytes / VECTORS;
    if (count > 0 && steps > 0)
        set_pace(&p, count, (uint32_t)steps);
    const sweeper sweep_pair = sweeper_for(&p, steps);
    int slabs = AMX_SLABS;
    for (int64_t row = 0, turn = 0; row < count; row += lists[turn].count, turn = (turn + 1) % 3) {
        amx_shapes wanted = shapes;
        slabs = next_slabs(p.slabs, wanted.heights, call->a_rows, row, count);
        const bool reshapes =
            wanted.heights[0] != shapes.heights[0] || wanted.heights[1] != shapes.heights[1];
        if (reshapes || slabs < AMX_SLABS)
            drain(&p, AMX_SLABS);
        if (reshapes)
            amx_configure(shapes = wanted);
        const uint32_t lower = slabs == AMX_SLABS ? p.slabs[1].used : 0;
        list_rows(&lists[turn], call, row, p.slabs[0].used | lower << AMX_ROWS);
        (steps == 0 ? sweep_nothing : slabs < AMX_SLABS ? sweep_one : sweep_pair)(&p, &lists[turn]);
    }
    drain(&p, slabs);
}
