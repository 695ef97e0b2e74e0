/* A short sum spends its time storing, and long rows are written faster than tall columns. So in a
 * build with DNNB_ACROSS, each tile of rows crosses all of the call's panels before the next one
 * begins. K is one block, so all rows start from the same sums. This is a part of brgemm.c. */

INLINE void reduce_briefly(tile *t, int rows, int vectors, const char *const *data,
                           const brgemm_call *call, const char *b) {
    for (const brgemm_run *run = call->runs; run < call->end_runs; run++) {
        const char *weights = b + run->first_step * vectors * VEC_BYTES;
        int64_t at = run->offset;
        for (const int64_t end = at + run->steps * WORD_BYTES; at != end;
             at = opaque(at + WORD_BYTES), weights += vectors * VEC_BYTES)
            tile_step(t, rows, vectors, data, at, weights);
        if (TAKES_TAILS && run->tail)
            tail_step(t, rows, vectors, data, at, run->tail, weights);
    }
}

INLINE void fetch_all_of_target(int rows, int vectors, tile_target to, int64_t ahead) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors)
            if (v * (GIVES_BYTES ? LANES : VEC_BYTES) % CACHE_LINE == 0)
                __builtin_prefetch(to.base + to.pixels[r] + to.vectors[v] + ahead, 1);
    }
}

INLINE void run_tiles_across(int rows, int vectors, const brgemm_call *call, int64_t tiles) {
    for (int64_t row = 0, end = tiles * rows; row < end; row += rows) {
        const char *data[MAX_ROWS], *b = call->b, *initial = call->initial;
        FOR_ROWS(r, rows)
            data[r] = call->a + call->a_rows[row + r];
        tile_target to = call->target;
        to.pixels += row;
        for (int64_t panel = 0; panel <= call->more.panels; panel++) {
            if (call->target_ahead)
                fetch_all_of_target(rows, vectors, to, call->target_ahead);
            tile t;
            tile_load(&t, rows, vectors, initial, 0);
            reduce_briefly(&t, rows, vectors, data, call, b);
            to.spare_lanes = panel < call->more.panels ? 0 : call->target.spare_lanes;
            if (call->folded)
                tile_finish(&t, rows, vectors, call->folded, to);
            else
                tile_store(&t, rows, vectors,
                           call->sums + panel * call->more.sums + row * call->sum_stride,
                           call->sum_stride);
            b += call->more.b;
            initial += vectors * VEC_BYTES;
            to.base += call->more.target;
            to.channel += vectors * LANES;
        }
    }
}
