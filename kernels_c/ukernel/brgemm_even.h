/* Tiles of one vector spend most of their time on addresses and stores. Four evenly spaced rows
 * need only one address, so four such tiles make a full one. This is a part of brgemm.c. */

/* One step of a tile whose vectors are further rows, each `pitch` on from the one before. */
INLINE void even_step(tile *t, const char *const *data, int64_t at, int64_t pitch,
                      const char *weights, bool is_tail, int64_t back) {
    const word_vector loaded = load_words(weights);
    const vu shift = (vu)vi_splat((int32_t)back * CHAR_BIT);
    FOR_VECTORS(v, MAX_VECTORS) {
        FOR_ROWS(r, MAX_ROWS) {
            const word_vector word =
                is_tail ? broadcast_tail(data[r] + at, back, shift) : broadcast_word(data[r] + at);
            t->at[r][v] = multiply_add(t->at[r][v], word, loaded);
        }
        at = opaque(at + pitch);
    }
}

INLINE void reduce_evenly(tile *t, const brgemm_call *call, const int64_t *a_rows) {
    const int64_t pitch = call->a_pitch;
    const char *data[MAX_ROWS];
    FOR_ROWS(r, MAX_ROWS) {
        data[r] = call->a + a_rows[r * MAX_VECTORS];
        FOR_VECTORS(v, MAX_VECTORS)
            t->at[r][v] = (accumulator)vi_load(call->initial);
    }
    for (const brgemm_run *run = call->runs; run < call->end_runs; run++) {
        const char *b = call->b + run->first_step * VEC_BYTES;
        int64_t at = run->offset;
        for (const char *end = b + run->steps * VEC_BYTES; b != end;
             b += VEC_BYTES, at += WORD_BYTES)
            even_step(t, data, at, pitch, b, false, 0);
        if (TAKES_TAILS && run->tail)
            even_step(t, data, at, pitch, b, true, WORD_BYTES - run->tail);
    }
}

INLINE void run_even_tiles(brgemm_call *call) {
    enum { ROWS = MAX_ROWS * MAX_VECTORS };
    int64_t pixels[MAX_ROWS], columns[MAX_VECTORS];
    FOR_VECTORS(v, MAX_VECTORS)
        columns[v] = v * call->target_pitch;
    tile_target to = call->target;
    to.base += to.vectors[0];
    to.pixels = pixels;
    to.vectors = columns;
    for (int64_t left = call->even_tiles; left > 0; left--) {
        if (call->fetches_a)
            fetch_as_much(call, ROWS * call->a_pitch);
        tile t;
        reduce_evenly(&t, call, call->a_rows);
        FOR_VECTORS(v, ACCUMULATES_FLOATS ? 0 : MAX_VECTORS)
            scale_column(&t, MAX_ROWS, v, vf_load(call->folded->scale + to.channel),
                         vf_load(call->folded->shift + to.channel));
        FOR_ROWS(r, MAX_ROWS)
            pixels[r] = call->target.pixels[r * MAX_VECTORS];
        finish_scaled(&t, MAX_ROWS, MAX_VECTORS, call->folded, to);
        call->a_rows += ROWS;
        call->target.pixels += ROWS;
    }
}

/* Leaves the call's tables at the rows that remain. */
NOINLINE void brgemm_even_tiles(brgemm_call *call) {
    if (HAS_EVEN_TILES)
        run_even_tiles(call);
}
