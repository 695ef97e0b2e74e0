/* The microkernel of vector ISAs: it broadcasts a word from each row of A against vectors of B. */
#include <limits.h>

#define VECTORS_ARE_ROWS (DNNB_VECTORS == 1)

#include "ukernel/brgemm_api.h"
#include "ukernel/finish.h"

enum { STEPS_UNROLLED = 4, FEWEST_SUMS = 8, MOST_BRIEF_STEPS = 32 };
enum { MOST_LINES_AHEAD = 4, FEWEST_FETCHING_SUMS = 4, MOST_UNPAIRED_STEPS = 7 };

#ifdef DNNB_ARITHMETIC_BITS
enum { COUNTS_BITS = true };
#else
enum { COUNTS_BITS = false };
#endif

#ifdef DNNB_ACROSS
enum { GOES_ACROSS = true };
#else
enum { GOES_ACROSS = false };
#endif

#if defined(DNNB_ARITHMETIC_BF16) || defined(DNNB_ARITHMETIC_DOT8)
enum { TAKES_TAILS = true };
#else
enum { TAKES_TAILS = false };
#endif

enum {
    HAS_ROOM = DNNB_SIX_ROW_VECTORS == MAX_VECTORS && LANES >= (int)FEWEST_PAIRING_LANES,
    HAS_EVEN_TILES = DNNB_VECTORS == 1 && HAS_ROOM && !COUNTS_BITS && !DNNB_BARE && !GOES_ACROSS
};

/* Each pair of bits that differ turns a product of 1 into -1. */
INLINE void tile_subtract_twice(tile *t, int rows, int vectors, const char *from, int64_t stride) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] = (accumulator)vi_load(from + r * stride + v * VEC_BYTES) - 2 * t->at[r][v];
    }
}

/* A fused multiply-add must wait for the last one into its sum. So a tile with few sums keeps a
 * second set, and the steps take turns. */
INLINE bool has_two_sets(int rows, int vectors) {
#ifdef SIMD_HAS_DOT_8
    return !COUNTS_BITS && rows * vectors < FEWEST_SUMS;
#else
    return ACCUMULATES_FLOATS && rows * vectors < FEWEST_SUMS;
#endif
}

/* For each turn of the unrolled loop. Eight full tiles then fetch all of the next B.
 * Short tiles come from small images, which have fewer of them. The smallest integer tiles are
 * bound by their loads already. */
INLINE int lines_ahead(int rows, int vectors) {
    if (rows * vectors < FEWEST_FETCHING_SUMS && !has_two_sets(rows, vectors))
        return 0;
    const int lines = vectors * VEC_BYTES > 2 * CACHE_LINE ? 2 : 1;
    return rows < MAX_ROWS - 1 ? 2 * lines : lines;
}

INLINE const char *fetch_lines(const char *ahead, int lines) {
    UNROLL
    for (int line = 0; line < MOST_LINES_AHEAD; line++)
        if (line < lines) {
            __builtin_prefetch(ahead, 0, 2);
            ahead += CACHE_LINE;
        }
    return ahead;
}

/* A tile of one vector has more loads than multiply-adds. So it broadcasts two words at once, and
 * takes two steps as conv/dot.c does: in the second set, lane l works for column l ^ 1. */
INLINE bool takes_pairs(int rows, int vectors) {
    return vectors == 1 && HAS_ROOM && has_two_sets(rows, vectors);
}

INLINE void pair_step(tile *t, tile *second, int rows, const char *const *data, int64_t at,
                      const char *weights) {
    const vi lane = vi_lane_numbers(), word = (lane & 1) * LANES;
    vi first = vi_load(weights), next = vi_load(weights + VEC_BYTES);
    PIN(first);
    PIN(next);
    const vi own = vi_pick(first, next, word + lane);
    const vi other = vi_pick(first, next, word + (lane ^ 1));
    FOR_ROWS(r, rows) {
        word_vector words = (word_vector)vi_broadcast_pair(data[r] + at);
        PIN(words);
        t->at[r][0] = multiply_add(t->at[r][0], words, (word_vector)own);
        second->at[r][0] = multiply_add(second->at[r][0], words, (word_vector)other);
    }
}

INLINE void two_steps(tile *t, tile *second, int rows, int vectors, const char *const *data,
                      int64_t at, const char *weights) {
    if (takes_pairs(rows, vectors)) {
        pair_step(t, second, rows, data, at, weights);
        return;
    }
    tile_step(t, rows, vectors, data, at, weights);
    tile_step(has_two_sets(rows, vectors) ? second : t, rows, vectors, data, at + WORD_BYTES,
              weights + vectors * VEC_BYTES);
}

/* Of bytes, it reads the word that ends with the tail, and shifts out what was counted already. */
INLINE word_vector broadcast_tail(const char *tail, int64_t back, vu shift) {
    if (!ACCUMULATES_FLOATS)
        return (word_vector)((vu)vi_broadcast(tail - back) >> shift);
    uint16_t half;
    memcpy(&half, tail, sizeof half);
    return (word_vector)vi_splat(half);
}

INLINE void tail_step(tile *t, int rows, int vectors, const char *const *data, int64_t at,
                      int64_t tail, const char *weights) {
    const int64_t back = WORD_BYTES - tail;
    vu shift = (vu)vi_splat((int32_t)back * CHAR_BIT);
    if (!ACCUMULATES_FLOATS)
        PIN(shift);
    FOR_ROWS(r, rows) {
        const word_vector word = broadcast_tail(data[r] + at, back, shift);
        FOR_VECTORS(v, vectors)
            t->at[r][v] = multiply_add(t->at[r][v], word, load_words(weights + v * VEC_BYTES));
    }
}

INLINE void join_sets(tile *t, const tile *second, int rows, int vectors) {
    FOR_ROWS(r, has_two_sets(rows, vectors) ? rows : 0) {
        FOR_VECTORS(v, vectors) {
            const vi sums = vi_exchange((vi)second->at[r][v], takes_pairs(rows, vectors));
            t->at[r][v] = add_sums(t->at[r][v], (accumulator)sums);
        }
    }
}

INLINE const char *reduce(tile *t, int rows, int vectors, const char *const *data,
                          const brgemm_call *call, const char *ahead) {
    const char *b = call->b;
    const int64_t step_bytes = vectors * VEC_BYTES;
    const int64_t singles = takes_pairs(rows, vectors) ? 2 : STEPS_UNROLLED;
    tile second;
    tile_clear(&second, rows, vectors);
    for (const brgemm_run *run = call->runs, *end_run = call->end_runs; run < end_run; run++) {
        const char *weights = b + run->first_step * step_bytes;
        int64_t at = run->offset;
        const int64_t end = at + run->steps * WORD_BYTES;
        FOR_ROWS(r, __builtin_expect(call->a_ahead, 0) ? rows : 0)
            __builtin_prefetch(data[r] + at + call->a_ahead);
        for (; (end - at) % (singles * WORD_BYTES);
             at = opaque(at + WORD_BYTES), weights += step_bytes)
            tile_step(t, rows, vectors, data, at, weights);
        if (singles < STEPS_UNROLLED && (end - at) % (STEPS_UNROLLED * WORD_BYTES)) {
            two_steps(t, &second, rows, vectors, data, at, weights);
            at += 2 * WORD_BYTES;
            weights += 2 * step_bytes;
        }
        for (; at != end; at = opaque(at + STEPS_UNROLLED * WORD_BYTES)) {
            ahead = fetch_lines(ahead, lines_ahead(rows, vectors));
            UNROLL
            for (int i = 0; i < STEPS_UNROLLED; i += 2)
                two_steps(t, &second, rows, vectors, data, at + i * WORD_BYTES,
                          weights + i * step_bytes);
            weights += STEPS_UNROLLED * step_bytes;
        }
        if (TAKES_TAILS && __builtin_expect(run->tail, 0))
            tail_step(t, rows, vectors, data, end, run->tail, weights);
    }
    join_sets(t, &second, rows, vectors);
    return ahead;
}

/* The pixels are found only if they are fetched, or gcc would hold them through the reduction. */
INLINE void fetch_target(int rows, const brgemm_call *call, const tile_target *to, int64_t first) {
    FOR_ROWS(r, call->fetches_target ? rows : 0)
        __builtin_prefetch(call->target.base + call->target.vectors[0] + call->target_ahead +
                               to->pixels[first + r],
                           1);
}

INLINE void run_any_tiles(int rows, int vectors, brgemm_call *call, int64_t tiles) {
    for (int64_t row = 0, end = tiles * rows; row < end; row += rows) {
        const char *data[MAX_ROWS], *initial = call->initial + row * call->initial_stride;
        FOR_ROWS(r, rows)
            data[r] = call->a + call->a_rows[row + r];
        fetch_target(rows, call, &call->target, row);
        tile t;
        if (COUNTS_BITS)
            tile_clear(&t, rows, vectors);
        else if (call->initial_stride == 0)
            tile_load(&t, rows, vectors, initial, 0);
        else
            tile_load(&t, rows, vectors, initial, call->initial_stride);
        const bool fetches = call->ahead < call->ahead_end;
        const char *ahead =
            reduce(&t, rows, vectors, data, call, fetches ? call->ahead : call->in_cache);
        if (fetches)
            call->ahead = ahead;
        if (COUNTS_BITS)
            tile_subtract_twice(&t, rows, vectors, initial, call->initial_stride);
        tile_target to = call->target;
        to.pixels += row;
        if (call->folded)
            tile_finish(&t, rows, vectors, call->folded, to);
        else
            tile_store(&t, rows, vectors, call->sums + row * call->sum_stride, call->sum_stride);
    }
}

INLINE void fetch_as_much(brgemm_call *call, int64_t bytes) {
    const char *ahead = call->ahead;
    for (; bytes > 0 && ahead < call->ahead_end; bytes -= CACHE_LINE)
        ahead = fetch_lines(ahead, 1);
    call->ahead = ahead;
}

/* For a partial vector, and for prefetching. */
INLINE bool has_spare_registers(int vectors) { return 2 * vectors <= DNNB_SIX_ROW_VECTORS; }

INLINE void steps_in_pairs(tile *t, const char *const *data, const char *b, int64_t steps) {
    tile second;
    tile_clear(&second, MAX_ROWS, 1);
    int64_t at = steps % 2 * WORD_BYTES;
    if (at)
        tile_step(t, MAX_ROWS, 1, data, 0, b);
    for (; at != steps * WORD_BYTES; at = opaque(at + 2 * WORD_BYTES))
        pair_step(t, &second, MAX_ROWS, data, at, b + at * LANES);
    join_sets(t, &second, MAX_ROWS, 1);
}

/* A brief reduction spends more time between its tiles than in them. This is run_any_tiles for full
 * ones, with all the choices made beforehand. */
INLINE void run_brief_tiles(int vectors, bool pairs, brgemm_call *call, int64_t tiles) {
    const short_epilogue folded = *call->folded;
    const int64_t *a_rows = call->a_rows, *end = a_rows + tiles * MAX_ROWS;
    const char *a = call->a + call->runs->offset, *initial = call->initial;
    const char *b = call->b + call->runs->first_step * vectors * VEC_BYTES;
    const int64_t steps = call->runs->steps, tail = TAKES_TAILS ? call->runs->tail : 0;
    int64_t columns[MAX_VECTORS];
    FOR_VECTORS(v, vectors)
        columns[v] = call->target.vectors[v];
    tile_target to = call->target;
    to.vectors = columns;
    to.spare_lanes = has_spare_registers(vectors) ? to.spare_lanes : 0;
    for (; a_rows != end; a_rows += MAX_ROWS, to.pixels += MAX_ROWS) {
        const char *data[MAX_ROWS];
        FOR_ROWS(r, MAX_ROWS)
            data[r] = a + a_rows[r];
        if (has_spare_registers(vectors) && __builtin_expect(call->fetches_a, false))
            fetch_as_much(call, (steps + (tail > 0)) * MAX_ROWS * WORD_BYTES);
        FOR_ROWS(r,
                 has_spare_registers(vectors) && __builtin_expect(call->a_ahead, 0) ? MAX_ROWS : 0)
            __builtin_prefetch(data[r] + call->a_ahead);
        if (call->target_ahead)
            fetch_target(MAX_ROWS, call, &to, 0);
        tile t;
        tile_load(&t, MAX_ROWS, vectors, initial, 0);
        if (pairs)
            steps_in_pairs(&t, data, b, steps);
        else
            tile_steps(&t, MAX_ROWS, vectors, data, 0, WORD_BYTES, b, vectors * VEC_BYTES, steps,
                       NULL);
        if (tail)
            tail_step(&t, MAX_ROWS, vectors, data, steps * WORD_BYTES, tail,
                      b + steps * vectors * VEC_BYTES);
        /* The copy's values would be held in registers, which a full tile needs. */
        const bool is_full = vectors == DNNB_SIX_ROW_VECTORS;
        tile_finish(&t, MAX_ROWS, vectors, is_full ? call->folded : &folded, to);
    }
}

#include "ukernel/brgemm_across.h"
#include "ukernel/brgemm_even.h"

/* For a bare product, C = A x B. Few tiles share its B, so they prefetch more densely. */
INLINE void run_bare_tiles(int rows, int vectors, brgemm_call *call, int64_t tiles) {
    const int64_t steps = call->runs->steps, sum_stride = call->sum_stride;
    const int64_t *a_rows = call->a_rows;
    for (char *sums = call->sums; tiles > 0; tiles--, a_rows += rows, sums += rows * sum_stride) {
        const char *data[MAX_ROWS], *b = call->b, *ahead = call->ahead;
        FOR_ROWS(r, rows)
            data[r] = call->a + a_rows[r];
        tile t;
        tile_clear(&t, rows, vectors);
        tile_steps(&t, rows, vectors, data, 0, WORD_BYTES, b, vectors * VEC_BYTES, steps, &ahead);
        tile_store(&t, rows, vectors, sums, sum_stride);
        if (ahead <= call->ahead_end)
            call->ahead = ahead;
    }
}

INLINE bool is_brief(int vectors, const brgemm_call *call) {
    const bool fits = has_spare_registers(vectors) ||
                      !(call->target.spare_lanes || call->fetches_a || call->a_ahead);
    return fits && call->folded && !call->initial_stride && call->end_runs == call->runs + 1 &&
           call->runs->steps <= MOST_BRIEF_STEPS;
}

INLINE void run_tiles(int rows, int vectors, brgemm_call *call, int64_t tiles) {
    /* In 16 registers, the integers' epilogue has none to spare beside a full tile. */
    const bool fits = ACCUMULATES_FLOATS || vectors < DNNB_SIX_ROW_VECTORS;
    const bool may_be_brief = fits && vectors < MAX_VECTORS && rows == MAX_ROWS && !COUNTS_BITS;
    if (HAS_EVEN_TILES && rows == MAX_ROWS && call->even_tiles) {
        brgemm_even_tiles(call);
        tiles -= call->even_tiles * MAX_VECTORS;
    }
    if (GOES_ACROSS)
        run_tiles_across(rows, vectors, call, tiles);
    else if (DNNB_BARE)
        run_bare_tiles(rows, vectors, call, tiles);
    else if (!may_be_brief || !is_brief(vectors, call))
        run_any_tiles(rows, vectors, call, tiles);
    else if (takes_pairs(rows, vectors) && call->runs->steps > MOST_UNPAIRED_STEPS)
        run_brief_tiles(vectors, true, call, tiles);
    else
        run_brief_tiles(vectors, false, call, tiles);
}

#include "ukernel/brgemm_tiles.h"
