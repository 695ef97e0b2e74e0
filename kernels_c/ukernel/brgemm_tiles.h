/* Defines `brgemm` from the including file's run_tiles, for DNNB_VECTORS and each height. */
#define TILE(rows, vectors)                                                                        \
    NOINLINE void brgemm_tile_##rows(brgemm_call *call, int64_t tiles) {                           \
        run_tiles(rows, vectors, call, tiles);                                                     \
    }
#define ENTRY(rows, vectors) brgemm_tile_##rows,
#if DNNB_VECTORS > DNNB_SIX_ROW_VECTORS
#define EACH_HEIGHT ROWS_TO_4
#else
#define EACH_HEIGHT ROWS_TO_6
#endif
EACH_HEIGHT(TILE, DNNB_VECTORS)

void brgemm(brgemm_call *call, int64_t rows, int64_t tiles) {
    static void (*const by_rows[])(brgemm_call *, int64_t) = {EACH_HEIGHT(ENTRY, DNNB_VECTORS)};
    by_rows[rows - 1](call, tiles);
}
