/* Built for one format of weights, as blocks.h describes it, and for tiles of DNNB_ROWS rows. */
#include "matmul/unpack.h"

enum { PREFETCH_AHEAD = 2048 };

/* Without a dot product, sums stay in 16 bits for as many steps as cannot overflow. Those that
 * start from minus the bias may wrap on the way, but end within range. */
enum {
    LARGEST_WEIGHT = DNNB_REACH ? DNNB_REACH : (1 << DNNB_BITS) - 1,
    SAFE_STEPS = INT16_MAX / (2 * INT8_MAX * LARGEST_WEIGHT),
    NARROW_STEPS = SAFE_STEPS < GROUP_STEPS ? SAFE_STEPS : GROUP_STEPS,
};
_Static_assert(HAS_DOT || !BIAS || SAFE_STEPS >= (int)GROUP_STEPS, "a bias is taken off once");

#define FOR_ROWS(r, rows)                                                                          \
    UNROLL                                                                                         \
    for (int r = 0; r < (rows); r++)
#define FOR_VECTORS(v)                                                                             \
    UNROLL                                                                                         \
    for (int v = 0; v < PANEL_VECTORS; v++)

typedef struct {
    const char *a, *packed;
    const unpacked_block *unpacked;
    int64_t row_bytes, superblocks;
    int8_t table[16];
    vf sums[DNNB_ROWS][PANEL_VECTORS];
} tile;

INLINE vi multiply_add(vi sum, vi codes, vi data, bool is_first) {
#ifdef SIMD_HAS_DOT_8
    (void)is_first;
    return vi_dot_8(sum, codes, data);
#else
    const vh pairs =
        IS_SIGNED ? vh_multiply_signed_pairs(codes, data) : vh_multiply_pairs(codes, data);
    if (NARROW_STEPS == 1)
        return vi_add_halves(sum, pairs);
    return is_first && !BIAS ? (vi)pairs : (vi)((vh)sum + pairs);
#endif
}

/* Some steps of one block, from `first` on. They are added to the sums with one scale. */
INLINE void add_steps(tile *t, int rows, const activation_block *const *a, const char *superblock,
                      int64_t block, const unpacked_block *unpacked, int first, int steps) {
    const int group = first / GROUP_STEPS;
    vi sums[DNNB_ROWS][PANEL_VECTORS];
    FOR_ROWS(r, rows)
        FOR_VECTORS(v)
            sums[r][v] = BIAS ? vi_broadcast(&a[r]->start[group]) : vi_splat(0);
    UNROLL
    for (int step = first; step < first + steps; step++) {
        vi codes[PANEL_VECTORS];
        FOR_VECTORS(v) {
            codes[v] = superblock ? codes_of(superblock + block * DNNB_BITS * PLANE_BYTES, t->table,
                                             step, v)
                                  : unpacked->codes[step][v];
            PIN(codes[v]);
        }
        FOR_ROWS(r, rows) {
            const vi data = vi_broadcast(a[r]->values + step * STEP_VALUES);
            FOR_VECTORS(v) {
                sums[r][v] = multiply_add(sums[r][v], codes[v], data, step == first);
                PIN(sums[r][v]);
            }
        }
    }
    const bool is_last = first + steps == BLOCK_STEPS;
    FOR_VECTORS(v) {
        const vf scale = superblock ? scale_of(superblock, block * GROUPS + group, v)
                                    : unpacked->scales[group][v];
        vf offset = {0};
        if (HAS_OFFSETS && is_last)
            offset = superblock ? offset_of(superblock, block, v) : unpacked->scales[GROUPS][v];
        FOR_ROWS(r, rows) {
            const bool is_narrow = !HAS_DOT && NARROW_STEPS > 1;
            const vi whole = is_narrow ? vi_add_halves(vi_splat(0), (vh)sums[r][v]) : sums[r][v];
            vf sum = vf_fma(vf_from_int(whole), scale * a[r]->scale, t->sums[r][v]);
            if (HAS_OFFSETS && is_last)
                sum = vf_fma(offset, vf_splat(a[r]->sum), sum);
            t->sums[r][v] = sum;
        }
    }
}

INLINE void add_block(tile *t, int rows, const char *a, const char *superblock, int64_t block,
                      const unpacked_block *unpacked) {
    enum { STEPS = HAS_DOT || NARROW_STEPS == 1 ? (int)GROUP_STEPS : (int)NARROW_STEPS };
    const activation_block *blocks[DNNB_ROWS];
    FOR_ROWS(r, rows)
        blocks[r] = (const activation_block *)(a + r * t->row_bytes);
    UNROLL
    for (int first = 0; first < BLOCK_STEPS; first += STEPS)
        add_steps(t, rows, blocks, superblock, block, unpacked, first, STEPS);
}

INLINE void fetch_ahead(const char *superblock, int64_t block) {
    enum { SHARE = (SUPERBLOCK_BYTES + BLOCKS - 1) / BLOCKS };
    UNROLL
    for (int at = 0; at < SHARE; at += CACHE_LINE)
        __builtin_prefetch(superblock + block * SHARE + at + PREFETCH_AHEAD);
}

INLINE void from_packed(tile *t, int rows) {
    const char *a = t->a, *end = t->packed + t->superblocks * SUPERBLOCK_BYTES;
    for (const char *superblock = t->packed; superblock < end; superblock += SUPERBLOCK_BYTES)
        for (int64_t block = 0; block < BLOCKS; block++, a += sizeof(activation_block)) {
            if (!superblock)
                __builtin_unreachable();
            fetch_ahead(superblock, block);
            add_block(t, rows, a, superblock, block, NULL);
        }
}

NOINLINE void from_unpacked(tile *restrict t) {
    const char *a = t->a;
    const unpacked_block *block = t->unpacked, *end = block + t->superblocks * BLOCKS;
    for (; block < end; block++, a += sizeof(activation_block))
        add_block(t, DNNB_ROWS, a, NULL, 0, block);
}

NOINLINE void any_rows_from_packed(tile *restrict t, int64_t rows) {
    UNROLL
    for (int height = 1; height <= DNNB_ROWS; height++)
        if (rows == height)
            from_packed(t, height);
}

NOINLINE void unpack(const tile *t, unpacked_block *restrict to) {
    const char *end = t->packed + t->superblocks * SUPERBLOCK_BYTES;
    for (const char *superblock = t->packed; superblock < end; superblock += SUPERBLOCK_BYTES)
        for (int64_t block = 0; block < BLOCKS; block++, to++) {
            fetch_ahead(superblock, block);
            FOR_VECTORS(v) {
                UNROLL
                for (int step = 0; step < BLOCK_STEPS; step++)
                    to->codes[step][v] =
                        codes_of(superblock + block * DNNB_BITS * PLANE_BYTES, t->table, step, v);
                UNROLL
                for (int group = 0; group < GROUPS; group++)
                    to->scales[group][v] = scale_of(superblock, block * GROUPS + group, v);
                if (HAS_OFFSETS)
                    to->scales[HAS_OFFSETS ? GROUPS : 0][v] = offset_of(superblock, block, v);
            }
        }
}

INLINE void store_rows(const blocks_args *args, const tile *t, int64_t first_row, int64_t rows,
                       int64_t column, vf *sums) {
    if (!args->is_short) {
        memcpy(sums, t->sums, (size_t)rows * sizeof t->sums[0]);
        return;
    }
    const pixel_tensor *dst = &args->epilogue.dst;
    for (int64_t r = 0; r < rows; r++) {
        float *row = (float *)(dst->data.base + dst->pixels[first_row + r]);
        FOR_VECTORS(v) {
            const int64_t at = column + v * LANES;
            if (at < args->columns)
                vf_store_as(DNNB_F32, row + at, t->sums[r][v], min_i64(LANES, args->columns - at));
        }
    }
}

void matmul_blocks(const void *raw, int64_t number, int64_t thread) {
    const blocks_args *args = raw;
    const blocks_task task = args->tasks[number];
    unpacked_block *unpacked = (unpacked_block *)buffer_of(args->unpacked, thread);
    vf *sums = (vf *)buffer_of(args->sums, thread);
    tile t = {.unpacked = unpacked, .row_bytes = args->row_bytes, .superblocks = args->superblocks};
    for (size_t i = 0; i < sizeof t.table; i++)
        t.table[i] = (int8_t)(args->table[i] + BIAS);
    for (int64_t panel = task.first_panel; panel < task.end_panel; panel++) {
        const int64_t column = panel * WIDTH;
        t.packed = args->b + task.b + panel * t.superblocks * SUPERBLOCK_BYTES;
        if (unpacked)
            unpack(&t, unpacked);
        for (int64_t row = 0; row < task.rows; row += DNNB_ROWS) {
            const int64_t rows = min_i64(DNNB_ROWS, task.rows - row);
            t.a = args->a + (task.first_row + row) * t.row_bytes;
            FOR_ROWS(r, DNNB_ROWS)
                FOR_VECTORS(v)
                    t.sums[r][v] = vf_load(args->initial + column + v * LANES);
            if (unpacked && rows == DNNB_ROWS)
                from_unpacked(&t);
            else
                any_rows_from_packed(&t, rows);
            store_rows(args, &t, task.first_row + row, rows, column, sums + row * PANEL_VECTORS);
        }
        if (args->is_short)
            continue;
        const sum_block block = {.sums = (char *)sums,
                                 .width = WIDTH,
                                 .first_pixel = task.first_row,
                                 .pixels = task.rows,
                                 .first_channel = column,
                                 .channels = min_i64(WIDTH, args->columns - column),
                                 .thread = thread};
        args->epilogue.finish(&args->epilogue, &block);
    }
}
