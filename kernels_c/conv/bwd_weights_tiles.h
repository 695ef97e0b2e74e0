/* The tiles of the weights' gradient: rows of inputs by vectors of outputs, summed over pixels. */
#ifndef DNNB_BWD_WEIGHTS_TILES_H
#define DNNB_BWD_WEIGHTS_TILES_H

#include "conv/bwd_weights_pack.h"
#include "conv/bwd_weights_task.h"
#include "ukernel/tile.h"

enum {
    ROW_BLOCK_BYTES = BWD_WEIGHTS_BLOCK_ROWS * WORD_BYTES,
    HAS_ROOM = DNNB_SIX_ROW_VECTORS == MAX_VECTORS
};
enum { MOST_TALL_ROWS = 16, MOST_ROWS_OF_TWO_VECTORS = 12, MOST_WAITING_SUMS = 4 };
enum { SUM_BYTES = sizeof(weight_sum), SUM_TYPE = SUM_BYTES == WORD_BYTES ? DNNB_F32 : DNNB_BF16 };

/* An operand of a block, packed or in place: its pixel i is at base + pixels[i]. */
typedef struct {
    const char *base;
    const int64_t *pixels;
} operand;

/* Pieces of an operand that are needed soon. */
typedef struct {
    operand from;
    const bwd_weights_piece *next, *end;
} wanted;

/* One row block against one panel. */
typedef struct {
    operand src, diff_dst;
    /* Where the rows lie, unless they are adjacent. `src` is at the first. */
    const int64_t *rows;
    char *result;
    wanted next_row_block, next_block;
    int64_t row_bytes;
    const bwd_weights_range *first_range, *end_range;
    bool overwrites, is_packed;
} product;

/* A tile fetches one piece of each pixel. In pairs, neighbouring pieces share a line of cache or
 * neighbouring pixels do, so pieces take turns at the pair's pixels. */
INLINE operand take_piece(product *p) {
    wanted *w =
        p->next_row_block.next < p->next_row_block.end ? &p->next_row_block : &p->next_block;
    if (w->next == w->end)
        return (operand){NULL, NULL};
    const bwd_weights_piece *piece = w->next++;
    return (operand){w->from.base + piece->offset,
                     w->from.pixels + piece->lane / LANES % PIXELS_PER_STEP};
}

INLINE void fetch(operand ahead, int64_t step) {
    __builtin_prefetch(ahead.base + ahead.pixels[step * PIXELS_PER_STEP], 0, 2);
}

/* One register addresses all the rows, where a register for each would have to be set up. */
INLINE void adjacent_step(tile *t, int rows, int vectors, const char *inputs,
                          const char *gradients) {
    const char *data[MAX_ROWS];
    FOR_ROWS(r, rows)
        data[r] = inputs + r * WORD_BYTES;
    tile_step(t, rows, vectors, data, 0, gradients);
}

/* Few sums would each wait for their own last step, so a second set takes every other one. */
INLINE void add_packed(tile *t, int rows, int vectors, operand ahead, const product *p,
                       bwd_weights_range range) {
    const int64_t step_bytes = p->row_bytes * (WORD_BYTES / SUM_BYTES);
    const char *gradients = p->diff_dst.base + range.first * step_bytes;
    const char *inputs = address_of(p->src.base, range.first * ROW_BLOCK_BYTES);
    const char *end = inputs + range.count * ROW_BLOCK_BYTES;
    const bool has_two_sets = rows * vectors <= MOST_WAITING_SUMS;
    if (ahead.pixels && !has_two_sets) {
        for (int64_t i = range.first; inputs != end; i++, gradients += step_bytes) {
            fetch(ahead, i);
            adjacent_step(t, rows, vectors, inputs, gradients);
            inputs = address_of(inputs, ROW_BLOCK_BYTES);
        }
        return;
    }
    if (range.count % 2) {
        adjacent_step(t, rows, vectors, inputs, gradients);
        inputs += ROW_BLOCK_BYTES;
        gradients += step_bytes;
    }
    tile second;
    tile_clear(&second, has_two_sets ? rows : 0, vectors);
    for (; inputs != end; inputs = address_of(inputs, 2 * ROW_BLOCK_BYTES)) {
        adjacent_step(t, rows, vectors, inputs, gradients);
        adjacent_step(has_two_sets ? &second : t, rows, vectors, inputs + ROW_BLOCK_BYTES,
                      gradients + step_bytes);
        gradients += 2 * step_bytes;
    }
    FOR_ROWS(r, has_two_sets ? rows : 0) {
        FOR_VECTORS(v, vectors)
            t->at[r][v] += second.at[r][v];
    }
}

INLINE void add_in_place(tile *t, int rows, int vectors, bool scatters, bool fetches, operand ahead,
                         const product *p, bwd_weights_range range) {
    const int64_t *src_pixels = p->src.pixels, *gradient_pixels = p->diff_dst.pixels;
    const char *inputs = p->src.base, *gradients = p->diff_dst.base, *data[MAX_ROWS];
    FOR_ROWS(r, scatters ? rows : 0)
        data[r] = inputs + p->rows[r] - p->rows[0];
    const int64_t end = range.first + range.count;
    for (int64_t i = range.first; i != end; i = opaque(i + 1)) {
        if (fetches)
            fetch(ahead, i);
        if (scatters)
            tile_step(t, rows, vectors, data, src_pixels[i], gradients + gradient_pixels[i]);
        else
            adjacent_step(t, rows, vectors, address_of(inputs, src_pixels[i]),
                          gradients + gradient_pixels[i]);
    }
}

INLINE void store_sum(char *row, int v, vf sum, bool overwrites) {
    char *to = row + v * LANES * SUM_BYTES;
    vf_store_as((dnnb_type)SUM_TYPE, to, overwrites ? sum : vf_load(to) + sum, LANES);
}

INLINE bool is_first_sum(const product *p) { return SUM_BYTES < (int)WORD_BYTES || p->overwrites; }

/* From a copy, since rounding without an instruction takes registers that the tile needs. */
NOINLINE void round_rows(const vf *sums, int64_t rows, int64_t vectors, product *p) {
    const int64_t row_bytes = p->row_bytes;
    char *to = p->result;
    for (; rows > 0; rows--, to += row_bytes)
        for (int v = 0; v < vectors; v++)
            store_sum(to, v, *sums++, true);
    p->result = to;
}

/* One pointer walks down the rows. gcc would find each row's address early, and spill them all. */
INLINE void store_sums(const tile *t, int rows, int vectors, bool overwrites, product *p) {
    if (!HAS_ROOM && SUM_BYTES < (int)WORD_BYTES) {
        vf copy[MAX_ROWS * MAX_VECTORS];
        tile_store(t, rows, vectors, (char *)copy, vectors * VEC_BYTES);
        round_rows(copy, rows, vectors, p);
        return;
    }
    const int64_t row_bytes = p->row_bytes;
    char *to = p->result;
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            store_sum(to, v, t->at[r][v], overwrites);
        to = (char *)address_of(to, row_bytes);
    }
    p->result = to;
}

INLINE void multiply(int rows, int vectors, product *p, int64_t tiles) {
    for (; tiles > 0; tiles--) {
        const operand ahead = take_piece(p);
        tile t;
        tile_clear(&t, rows, vectors);
        const char *result = p->result;
        FOR_ROWS(r, rows) {
            __builtin_prefetch(result, 1);
            result = address_of(result, p->row_bytes);
        }
        for (const bwd_weights_range *range = p->first_range; range < p->end_range; range++)
            if (p->is_packed || PIXELS_PER_STEP > 1)
                add_packed(&t, rows, vectors, ahead, p, *range);
            else if (p->rows)
                add_in_place(&t, rows, vectors, true, false, ahead, p, *range);
            else if (ahead.pixels)
                add_in_place(&t, rows, vectors, false, true, ahead, p, *range);
            else
                add_in_place(&t, rows, vectors, false, false, ahead, p, *range);
        if (is_first_sum(p))
            store_sums(&t, rows, vectors, true, p);
        else
            store_sums(&t, rows, vectors, false, p);
        p->src.base += p->rows ? p->rows[rows] - p->rows[0] : rows * WORD_BYTES;
        p->rows = p->rows ? p->rows + rows : NULL;
    }
}

#define TILE(rows, vectors)                                                                        \
    NOINLINE void bwd_weights_tile_##rows##x##vectors(product *p, int64_t tiles) {                 \
        multiply(rows, vectors, p, tiles);                                                         \
    }
EACH_TILE(TILE)
#define ENTRY(rows, vectors) [(vectors) - 1][(rows) - 1] = bwd_weights_tile_##rows##x##vectors,
static void (*const TILES[MAX_VECTORS][MAX_ROWS])(product *, int64_t) = {EACH_TILE(ENTRY)};

#define FOR_TALL_ROWS(r, rows)                                                                     \
    UNROLL                                                                                         \
    for (int r = 0; r < MOST_TALL_ROWS; r++)                                                       \
        if (r < (rows))

/* A narrow panel leaves registers for more rows, which hide the latency of their additions. It
 * would wait for its broadcasts, so two rows share one: lane l works for row l & 1 of the pair, and
 * in the second sum for column l ^ 1. */
INLINE void multiply_tall(int rows, int vectors, bool fetches, operand ahead, product *p) {
    const int pairs = HAS_ROOM && LANES >= (int)FEWEST_PAIRING_LANES && vectors < 3 ? rows / 2 : 0;
    vf sums[MOST_TALL_ROWS][MAX_VECTORS];
    FOR_TALL_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            sums[r][v] = (vf){0};
    }
    for (const bwd_weights_range *range = p->first_range; range < p->end_range; range++)
        for (int64_t i = range->first, end = i + range->count; i != end; i = opaque(i + 1)) {
            const char *inputs = address_of(p->src.base, p->src.pixels[i]);
            if (fetches)
                fetch(ahead, i);
            word_vector gradients[2][MAX_VECTORS];
            FOR_VECTORS(v, vectors) {
                gradients[0][v] =
                    load_words(p->diff_dst.base + p->diff_dst.pixels[i] + v * VEC_BYTES);
                PIN(gradients[0][v]);
                gradients[1][v] = (word_vector)vi_exchange((vi)gradients[0][v], 1);
            }
            FOR_TALL_ROWS(r, pairs) {
                word_vector pair = (word_vector)vi_broadcast_pair(inputs + 2 * r * WORD_BYTES);
                PIN(pair);
                FOR_VECTORS(v, vectors) {
                    sums[2 * r][v] = multiply_add(sums[2 * r][v], pair, gradients[0][v]);
                    sums[2 * r + 1][v] = multiply_add(sums[2 * r + 1][v], pair, gradients[1][v]);
                }
            }
            FOR_TALL_ROWS(r, rows) {
                const word_vector input = broadcast_word(inputs + r * WORD_BYTES);
                FOR_VECTORS(v, r < 2 * pairs ? 0 : vectors)
                    sums[r][v] = multiply_add(sums[r][v], input, gradients[0][v]);
            }
        }
    const vi is_odd = (vi_lane_numbers() & 1) != 0;
    FOR_TALL_ROWS(r, pairs) {
        FOR_VECTORS(v, vectors) {
            const vf own = sums[2 * r][v], other = (vf)vi_exchange((vi)sums[2 * r + 1][v], 1);
            sums[2 * r][v] = vf_select(is_odd, other, own);
            sums[2 * r + 1][v] = vf_select(is_odd, own, other);
        }
    }
    char *result = p->result;
    const int64_t row_bytes = p->row_bytes;
    const bool overwrites = is_first_sum(p);
    FOR_TALL_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            store_sum(result + r * row_bytes, v, sums[r][v], overwrites);
    }
    p->src.base += rows * WORD_BYTES;
    p->result += rows * row_bytes;
}

INLINE void run_tall(int rows, int vectors, product *p) {
    const operand ahead = take_piece(p);
    if (ahead.pixels)
        multiply_tall(rows, vectors, true, ahead, p);
    else
        multiply_tall(rows, vectors, false, ahead, p);
}

/* Row blocks of whole tiles, for the widest panel that has registers for them. */
NOINLINE void bwd_weights_tile_tall(product *p, int64_t rows) {
    for (; rows > 0; rows -= BWD_WEIGHTS_TALL_ROWS)
        run_tall(BWD_WEIGHTS_TALL_ROWS, HAS_ROOM ? 3 : 1, p);
}

/* A list, since clang does not unroll a loop over so many tiles. */
#define EACH_NARROW_HEIGHT(X) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
#define RUN_IF_OWN(height)                                                                         \
    if (HAS_ROOM && (height) <= most_rows && (height) == own)                                      \
        run_tall(height, vectors, p);
_Static_assert(MAX_ROWS == 6 && MOST_TALL_ROWS == 16, "the list has every height");

/* More than MAX_ROWS rows, in even tiles of at least that many. */
INLINE void run_narrow(int vectors, int most_rows, product *p, int64_t rows) {
    for (int64_t tiles = (rows + most_rows - 1) / most_rows; tiles > 0; tiles--) {
        const int64_t own = rows / tiles;
        EACH_NARROW_HEIGHT(RUN_IF_OWN)
        rows -= own;
    }
}

NOINLINE void bwd_weights_tile_narrow(product *p, int64_t rows, int64_t vectors) {
    if (vectors == 1)
        run_narrow(1, MOST_TALL_ROWS, p, rows);
    else
        run_narrow(2, MOST_ROWS_OF_TWO_VECTORS, p, rows);
}

/* One step leaves nothing to sum, and a tile would be all overhead. */
INLINE void outer_product(int vectors, const product *p, int64_t rows) {
    const int64_t step = p->first_range->first, row_bytes = p->row_bytes;
    const char *inputs = p->src.base + p->src.pixels[step];
    const char *gradients = p->diff_dst.base + p->diff_dst.pixels[step];
    word_vector loaded[MAX_VECTORS];
    FOR_VECTORS(v, vectors)
        loaded[v] = load_words(gradients + v * VEC_BYTES);
    for (char *to = p->result, *end = to + rows * row_bytes; to != end; to += row_bytes) {
        const word_vector input = broadcast_word(inputs);
        inputs += WORD_BYTES;
        FOR_VECTORS(v, vectors)
            store_sum(to, v, multiply_add((accumulator){0}, input, loaded[v]), true);
    }
}

static void run_one_step(const product *p, int64_t rows, int64_t vectors) {
    UNROLL
    for (int count = 1; count <= MAX_VECTORS; count++)
        if (count == vectors)
            outer_product(count, p, rows);
}

#endif
