/* DNNB_FORM is that of the table of vectors. With DNNB_SHIFTS the window reaches that many lanes
 * each way, into the vectors before and after its own along the axis. */
#include "lrn/terms.h"

enum { PART_VECTORS, WHOLE_VECTORS, WHOLE_QUADS };

/* The entries of the table that one quad takes. */
enum { ENTRIES = DNNB_FORM == WHOLE_QUADS ? 1 : QUAD_VECTORS };

/* Sums an array along all axes but the last, and returns where the sums are. */
static const float *first_sums(const lrn_tiles_args *args, const float *array, float *scratch) {
    const int64_t first = args->first, end = args->end;
    for (int64_t number = 0; number + 1 < args->axis_count; number++) {
        const lrn_axis axis = args->axes[number];
        float *sums = scratch + (number + 1) * args->array_length;
        for (int64_t at = first; at < end; at += QUAD)
            quad_store(DNNB_F32, (char *)(sums + at), window_sums(array + at, axis, IN_A_ROW, QUAD),
                       QUAD, false);
        array = sums;
    }
    return array;
}

INLINE void read_entries(lrn_vector at[QUAD_VECTORS], const lrn_vector *entries) {
    FOR_QUAD(v, QUAD)
        at[v] = DNNB_FORM == WHOLE_QUADS
                    ? (lrn_vector){entries->data + v * LANES, entries->scratch + v * LANES}
                    : entries[v];
}

INLINE quad last_sums(const float *array, lrn_axis axis, const lrn_vector at[QUAD_VECTORS]) {
    if (!DNNB_SHIFTS)
        return window_sums(array, axis, at, QUAD);
    quad sums;
    const vi lane = vi_lane_numbers();
    FOR_QUAD(v, QUAD) {
        const float *from = array + at[v].scratch;
        const vi before = vi_load(from - axis.stride), own = vi_load(from),
                 after = vi_load(from + axis.stride);
        sums.at[v] = (vf)own;
        UNROLL
        for (int tap = 1; tap < DNNB_SHIFTS + 1; tap++)
            sums.at[v] +=
                (vf)vi_pick(before, own, lane + LANES - tap) + (vf)vi_pick(own, after, lane + tap);
    }
    return sums;
}

INLINE quad bases_at(const float *squares, lrn_axis axis, const lrn_vector *entries, vf k,
                     vf gain) {
    lrn_vector at[QUAD_VECTORS];
    read_entries(at, entries);
    quad bases = last_sums(squares, axis, at);
    FOR_QUAD(v, QUAD)
        bases.at[v] = vf_fma(bases.at[v], gain, k);
    return bases;
}

static void normalize(const lrn_tiles_args *args, int64_t tile, float *scratch) {
    const int64_t lanes = DNNB_FORM == PART_VECTORS ? args->lanes : LANES;
    const int64_t start = args->tiles[tile], next = args->tiles[tile + 1] - start;
    const origin src = (origin)element(DNNB_DATA, (origin)args->src, start);
    const origin diff_dst = (origin)element(DNNB_DATA, (origin)args->diff_dst, start);
    const origin result = (origin)element(DNNB_DATA, (origin)args->result, start);
    const lrn_vector *first = args->vectors, *end = first + args->vector_count;
    const lrn_axis axis = args->axes[args->axis_count - 1];
    const vf k = vf_splat(args->k), gain = vf_splat(args->gain);
    const float beta = args->beta;
    float *slopes = scratch + args->axis_count * args->array_length;
    float *direct = slopes + args->array_length;
    lrn_vector at[QUAD_VECTORS];

    for (const lrn_vector *entries = first; entries < end; entries += ENTRIES) {
        read_entries(at, entries);
        FOR_QUAD(v, QUAD) {
            const vf x = load(DNNB_DATA, src, at[v].data, lanes);
            store(DNNB_F32, (origin)scratch, at[v].scratch, x * x, lanes);
        }
    }
    const float *sums = first_sums(args, scratch, scratch);
    /* Each turn finds the bases of the next. In one chain, their sums and powers would take so long
     * that the CPU's queues filled up with waiting instructions. */
    quad next_bases = bases_at(sums, axis, first, k, gain);
    for (const lrn_vector *entries = first; entries < end; entries += ENTRIES) {
        const quad bases = next_bases, factors = factors_of(bases, beta, QUAD);
        next_bases = bases_at(sums, axis, entries + ENTRIES, k, gain);
        read_entries(at, entries);
        FOR_QUAD(v, QUAD) {
            /* This loop is bound by arithmetic, which hides the wait for the next tile. */
            if (DNNB_FORM != WHOLE_QUADS || v * LANES * type_bytes(DNNB_DATA) % CACHE_LINE == 0) {
                __builtin_prefetch(element(DNNB_DATA, src, at[v].data + next), 0, 2);
                __builtin_prefetch(element(DNNB_DATA, result, at[v].data + next), 0, 2);
                if (DNNB_BACKWARD)
                    __builtin_prefetch(element(DNNB_DATA, diff_dst, at[v].data + next), 0, 2);
            }
            const vf w = bases.at[v], factor = factors.at[v];
            const vf x = load(DNNB_DATA, src, at[v].data, lanes);
            if (DNNB_BACKWARD) {
                const vf scaled = load(DNNB_DATA, diff_dst, at[v].data, lanes) * factor;
                store(DNNB_F32, (origin)direct, at[v].scratch, scaled, lanes);
                store(DNNB_F32, (origin)slopes, at[v].scratch, scaled * x / w, lanes);
            } else {
                store(DNNB_DATA, result, at[v].data, x * factor, lanes);
            }
        }
    }
    if (!DNNB_BACKWARD)
        return;

    const vf weight = -2 * beta * gain;
    sums = first_sums(args, slopes, scratch);
    for (const lrn_vector *entries = first; entries < end; entries += ENTRIES) {
        read_entries(at, entries);
        const quad through_windows = last_sums(sums, axis, at);
        FOR_QUAD(v, QUAD) {
            const vf x = load(DNNB_DATA, src, at[v].data, lanes);
            const vf own = vf_load(direct + at[v].scratch);
            store(DNNB_DATA, result, at[v].data, vf_fma(weight * x, through_windows.at[v], own),
                  lanes);
        }
    }
}

void lrn_tiles(const void *raw, int64_t task, int64_t thread) {
    const lrn_tiles_args *args = raw;
    for (int64_t tile = args->cuts[task]; tile < args->cuts[task + 1]; tile++)
        normalize(args, tile, (float *)buffer_of(args->scratch, thread));
}
