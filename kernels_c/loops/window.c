/* DNNB_CHOSEN is the type of the recorded taps. Their numbers begin at 1, and 0 stands for none.
 * With DNNB_WHOLE a pixel is whole vectors. With DNNB_VECTORS it takes that many, and needs no loop
 * over its channels; DNNB_PIXELS of them share a period's taps. With DNNB_FETCHES the source comes
 * from memory. */
#include "loops/tensor.h"
#include "loops/window_api.h"

enum {
    CHOOSES = DNNB_WINDOW == WINDOW_ARGMAX,
    ADDS = DNNB_WINDOW == WINDOW_SUM || DNNB_WINDOW == WINDOW_ROUTE
};

typedef struct {
    const window_tap *first, *end;
} taps;

typedef struct {
    vf value;
    vi tap;
} outcome;

/* One side of a pass. Its recorded taps lie as its values do. The first pass's results are
 * `joined`. */
typedef struct {
    dnnb_type type, tap_type;
    origin values, chosen;
    bool fetches, is_joined;
} side;

/* In a loop over channels, each tap's offset and weight serve LOOP_VECTORS. A chosen tap takes a
 * second register, and only AVX-512 has enough of those. */
enum {
    AVX512_BYTES = 64,
    LOOP_VECTORS = CHOOSES && VEC_BYTES < AVX512_BYTES ? 4 : 8,
    MOST_VECTORS = DNNB_VECTORS > LOOP_VECTORS ? DNNB_VECTORS : LOOP_VECTORS,
    WRITING_AHEAD = 4096,
    READING_AHEAD = 4096
};

/* A masked store is faster than one that overlaps the next, and one in pieces is slower. */
enum { OVERRUNS = !HAS_MASKS };

#define FOR_FIRST(i, count)                                                                        \
    UNROLL                                                                                         \
    for (int i = 0; i < MOST_VECTORS; i++)                                                         \
        if (i < (count))

static const window_tap ONLY_TAP[] = {{.offset = 0, .weight = 1, .number = 0}};

INLINE taps taps_of(const window_axis *axis, int64_t i) {
    const window_tap *all = axis->taps;
    if (DNNB_WINDOW == WINDOW_COPY)
        return (taps){all + i, all + i + 1};
    return (taps){all + axis->bounds[i], all + axis->bounds[i + 1]};
}

INLINE outcome start(float lowest) {
    const int32_t lowest_bytes = DNNB_WINDOW == WINDOW_MAX_S8 ? (int32_t)0x80808080 : 0;
    const bool has_lowest = DNNB_WINDOW == WINDOW_MAX || CHOOSES;
    return (outcome){has_lowest ? vf_splat(lowest) : (vf)vi_splat(lowest_bytes), vi_splat(0)};
}

INLINE vf larger_bytes(vf a, vf b) {
    typedef int8_t signed_bytes __attribute__((vector_size(VEC_BYTES)));
    const vi is_larger = DNNB_WINDOW == WINDOW_MAX_S8 ? (vi)((signed_bytes)a > (signed_bytes)b)
                                                      : (vi)((vb)a > (vb)b);
    return vf_select(is_larger, a, b);
}

/* `recorded` is the tap that ROUTE compares with. Only taps that come out of order `may_tie`. */
INLINE outcome take(outcome so_far, vf x, vf weight, vi number, vi recorded, bool may_tie) {
    switch ((window_kind)DNNB_WINDOW) {
    case WINDOW_SUM:
        return (outcome){vf_fma(x, weight, so_far.value), so_far.tap};
    case WINDOW_MAX:
        return (outcome){vf_max(x, so_far.value), so_far.tap};
    case WINDOW_ARGMAX:
        if (may_tie)
            so_far.tap =
                vi_select((x > so_far.value) | ((x == so_far.value) & (number < so_far.tap)),
                          number, so_far.tap);
        else
            so_far.tap = vi_where_greater(x, so_far.value, number, so_far.tap);
        return (outcome){vf_max(x, so_far.value), so_far.tap};
    case WINDOW_ROUTE:
        return (outcome){so_far.value + (vf)((vi)x & (recorded == number)), so_far.tap};
    case WINDOW_COPY:
        return (outcome){x, so_far.tap};
    default:
        return (outcome){larger_bytes(x, so_far.value), so_far.tap};
    }
}

INLINE void put(side to, int64_t at, outcome result, int64_t lanes, bool streams) {
    if (to.fetches)
        __builtin_prefetch(element(to.type, to.values, at) + WRITING_AHEAD, 1);
    store_result(to.type, to.values, at, result.value, lanes, streams);
    if (CHOOSES)
        store_narrowed(to.tap_type, element(to.tap_type, to.chosen, at), result.tap, lanes);
}

/* The taps of one pixel, and where it lies on each side. Those that share its taps lie at
 * multiples of the steps from it. */
typedef struct {
    taps rows, columns;
    int64_t from, to;
    float lowest;
    bool streams;
    int64_t from_step, to_step;
} pixel;

/* `vectors` vectors of each of the `pixels`. The last of each has `lanes` lanes. With
 * `overruns` the second pass may store it whole, since later pixels overwrite the excess. */
INLINE void join_vectors(side from, side to, pixel p, int64_t channel, int pixels, int vectors,
                         int64_t lanes, bool overruns) {
    lanes = DNNB_WHOLE ? LANES : lanes;
    overruns &= OVERRUNS && from.is_joined;
    outcome results[MOST_VECTORS];
    FOR_FIRST(i, pixels * vectors)
        results[i] = start(p.lowest);
    for (const window_tap *row = p.rows.first; row != p.rows.end; row++)
        for (const window_tap *column = p.columns.first; column != p.columns.end; column++) {
            const int64_t at = p.from + channel + row->offset + column->offset;
            const vf weight = vf_splat(row->weight * column->weight);
            vi number = vi_splat(row->number + column->number);
            /* gcc would broadcast it again for each vector. */
            if (CHOOSES)
                PIN(number);
            FOR_FIRST(i, pixels * vectors) {
                const int v = i % vectors;
                const int64_t own = v == vectors - 1 && !from.is_joined ? lanes : LANES;
                const int64_t place = at + i / vectors * p.from_step + v * LANES;
                if (from.fetches && v * LANES * type_bytes(from.type) % CACHE_LINE == 0)
                    __builtin_prefetch(element(from.type, from.values, place) + READING_AHEAD);
                const bool has_row = CHOOSES && from.is_joined;
                const vi recorded =
                    DNNB_WINDOW == WINDOW_ROUTE || has_row
                        ? load_widened(from.tap_type, element(from.tap_type, from.chosen, place),
                                       own)
                        : number;
                const vf x = vf_shared_by(load(from.type, from.values, place, own), 1 + CHOOSES);
                results[i] = take(results[i], x, weight,
                                  has_row ? vi_add(number, recorded) : number, recorded, has_row);
            }
        }
    FOR_FIRST(i, pixels * vectors)
        put(to, p.to + channel + i / vectors * p.to_step + i % vectors * LANES, results[i],
            i % vectors == vectors - 1 && !overruns ? lanes : LANES, p.streams);
}

INLINE void join_pixel(side from, side to, pixel p, int64_t channels, bool overruns) {
    int64_t c = 0;
    for (; c + LOOP_VECTORS * LANES <= channels; c += LOOP_VECTORS * LANES)
        join_vectors(from, to, p, c, 1, LOOP_VECTORS, LANES, false);
    if (LOOP_VECTORS * LANES > QUAD && c + QUAD <= channels) {
        join_vectors(from, to, p, c, 1, QUAD_VECTORS, LANES, false);
        c += QUAD;
    }
    for (; c + LANES < channels; c += 2 * LANES)
        join_vectors(from, to, p, c, 1, 2, min_i64(LANES, channels - c - LANES), overruns);
    if (c < channels)
        join_vectors(from, to, p, c, 1, 1, channels - c, overruns);
}

/* The last vector overlaps the one before it, if there is one. */
INLINE void copy_elements(side from, int64_t source, side to, int64_t at, int64_t count,
                          int vectors, bool streams) {
    const int64_t lanes = vectors == 1 && !DNNB_WHOLE ? count : LANES, last = count - lanes;
    FOR_FIRST(v, vectors - 1)
        put(to, at + v * LANES,
            (outcome){load(from.type, from.values, source + v * LANES, LANES), {0}}, LANES,
            streams);
    int64_t i = 0;
    for (; !vectors && i + QUAD <= count; i = opaque(i + QUAD)) {
        vf values[MOST_VECTORS];
        FOR_FIRST(v, QUAD_VECTORS)
            values[v] = load(from.type, from.values, source + i + v * LANES, LANES);
        FOR_FIRST(v, QUAD_VECTORS)
            put(to, at + i + v * LANES, (outcome){values[v], {0}}, LANES, streams);
    }
    if (!vectors && i == count)
        return;
    for (; !vectors && i < last; i = opaque(i + LANES))
        put(to, at + i, (outcome){load(from.type, from.values, source + i, LANES), {0}}, LANES,
            streams);
    put(to, at + last, (outcome){load(from.type, from.values, source + last, lanes), {0}}, lanes,
        streams);
}

/* With a single tap, pixels have nothing to share. Those that are not whole vectors are slow to
 * store, so a row that `repeats` the one before is copied from there, in whole lines of cache. */
INLINE void copy_row(const window_args *args, side from, side to, pixel p, bool repeats) {
    const int64_t channels = DNNB_WHOLE && DNNB_VECTORS > 0 ? DNNB_VECTORS * LANES : args->channels;
    const int64_t count = args->columns.count, length = count * channels;
    if (!DNNB_WHOLE && repeats && length >= 2 * LANES) {
        const int64_t head =
            -(int64_t)((origin)element(to.type, to.values, p.to) / sizeof(float)) & (LANES - 1);
        copy_elements(to, p.to - length, to, p.to, LANES, 1, false);
        copy_elements(to, p.to + head - length, to, p.to + head, length - head, 0, false);
        return;
    }
    const window_tap *columns = args->columns.taps;
    for (int64_t i = 0, row = p.from + p.rows.first->offset; i < count; i++)
        copy_elements(from, row + columns[i].offset, to, p.to + i * channels, channels,
                      DNNB_VECTORS, p.streams);
}

/* Of a pixel's last vector. The remainder tells the compiler that they are fewer than a whole
 * one's. */
INLINE int64_t last_lanes(int64_t channels) { return DNNB_WHOLE ? LANES : channels & (LANES - 1); }

INLINE void join_row(const window_args *args, side from, side to, pixel p) {
    const int64_t channels = DNNB_WHOLE && DNNB_VECTORS > 0 ? DNNB_VECTORS * LANES : args->channels;
    const int64_t count = args->columns.count, end = p.to + count * channels;
    const int64_t lanes = last_lanes(channels);
    p.from_step = args->advance;
    p.to_step = args->period * channels;
    for (int64_t i = 0, run = 1; i < count; i += run, p.to += run * channels) {
        run = (!DNNB_VECTORS || DNNB_PIXELS > 1) && args->runs ? args->runs[i] : 1;
        const bool overruns = p.to + run * channels + LANES <= end;
        p.columns = taps_of(&args->columns, i);
        if (!DNNB_VECTORS) {
            join_pixel(from, to, p, run * channels, overruns);
        } else if (run == 1) {
            join_vectors(from, to, p, 0, 1, DNNB_VECTORS, lanes, overruns);
        } else {
            pixel phase = p;
            for (int64_t j = 0; j < args->period; j++, phase.to += channels) {
                phase.columns = taps_of(&args->columns, i + j);
                join_vectors(from, to, phase, 0, DNNB_PIXELS, DNNB_VECTORS, lanes,
                             overruns && args->period == 1);
            }
        }
    }
}

/* The second pass of DNNB_PIXELS rows, which share each tap of their columns. */
INLINE void join_stack(const window_args *args, side work, side to, pixel p) {
    const int64_t channels = args->channels, count = args->columns.count;
    const int64_t lanes = last_lanes(channels);
    p.from_step = args->from_row;
    p.to_step = count * channels;
    for (int64_t i = 0; i < count; i++, p.to += channels) {
        p.columns = taps_of(&args->columns, i);
        join_vectors(work, to, p, 0, DNNB_PIXELS, DNNB_VECTORS, lanes,
                     (count - 1 - i) * channels >= LANES);
    }
}

/* A pixel of one vector would spend more on its loops than on its loads, so four planes share them.
 */
INLINE void join_planes(const window_args *args, side from, side to, int64_t plane) {
    const int64_t length = args->columns.count * LANES;
    const int64_t to_plane = args->rows.count * length;
    for (int64_t row = 0; row < args->rows.count; row++) {
        pixel p = {.rows = taps_of(&args->rows, row),
                   .from = plane * args->from_plane,
                   .to = plane * to_plane + row * length,
                   .lowest = args->lowest,
                   .streams = args->to.streams,
                   .from_step = args->from_plane,
                   .to_step = to_plane};
        for (int64_t i = 0; i < args->columns.count; i++, p.to += LANES) {
            p.columns = taps_of(&args->columns, i);
            join_vectors(from, to, p, 0, QUAD_VECTORS, 1, LANES, false);
        }
    }
}

INLINE vi picked(origin work, int64_t at, const int32_t *firsts, vi lanes) {
    return vi_pick(vi_load(element(DNNB_F32, work, at + firsts[0])),
                   vi_load(element(DNNB_F32, work, at + firsts[1])), lanes);
}

/* The second pass for few channels, on some groups of rows at once, which share the loads of the
 * tables. Each group has `length` results. It would leave memory idle, so it fetches what lies
 * `ahead`. */
INLINE void pick_columns(const window_args *args, side work, int64_t from, side to, int64_t at,
                         int groups, int64_t length, const char *ahead) {
    const int64_t group_work = args->group_rows * args->from_row;
    const int32_t *table = args->tables;
    const outcome nothing = start(args->lowest);
    for (int64_t first = 0; first < length; first += args->vector_step) {
        outcome results[WINDOW_GROUPS];
        FOR_FIRST(g, groups)
            results[g] = nothing;
        for (int64_t i = 0; i < args->picks; i++, table += WINDOW_TABLE_VECTORS * LANES) {
            const vi lanes = vi_load(table + LANES);
            for (int64_t line = 0; DNNB_FETCHES && line < groups * args->lines_per_pick;
                 line++, ahead += CACHE_LINE)
                __builtin_prefetch(ahead);
            FOR_FIRST(g, groups) {
                const int64_t own = from + g * group_work;
                const vf x =
                    vf_select(lanes < 0, nothing.value, (vf)picked(work.values, own, table, lanes));
                vi number = vi_load(table + 3 * LANES);
                if (CHOOSES)
                    number = vi_add(number, picked(work.chosen, own, table, lanes));
                results[g] = take(results[g], x, vf_load(table + 2 * LANES), number, number, true);
            }
        }
        FOR_FIRST(g, groups)
            put(to, at + g * length + first, results[g], min_i64(args->vector_step, length - first),
                args->to.streams);
    }
}

INLINE void pick_rows(const window_args *args, side work, side to, int64_t first, int64_t rows,
                      const char *ahead) {
    const int64_t length = args->columns.count * args->channels, group = args->group_rows;
    if (rows == WINDOW_GROUPS * group) {
        pick_columns(args, work, 0, to, first * length, WINDOW_GROUPS, group * length, ahead);
        return;
    }
    for (int64_t i = 0; i < rows; i += group)
        pick_columns(args, work, i * args->from_row, to, (first + i) * length, 1,
                     min_i64(group, rows - i) * length, ahead);
}

void window_rows(const void *raw, int64_t task, int64_t thread) {
    const window_args args = *(const window_args *)raw;
    const origin own = (origin)buffer_of(args.work, thread), chosen = (origin)args.chosen;
    const side from = {DNNB_SOURCE, DNNB_CHOSEN, (origin)args.from, chosen, DNNB_FETCHES, false};
    const side to = {
        DNNB_RESULT, DNNB_CHOSEN,          origin_of(&args.to, DNNB_RESULT, task, thread),
        chosen,      args.fetches_results, false};
    const side work = {DNNB_F32, DNNB_S32, own, (origin)element(DNNB_F32, own, args.work_size),
                       false,    true};
    const taps only = {ONLY_TAP, ONLY_TAP + 1};
    const int64_t length = args.columns.count * args.channels, end = args.cuts[task + 1];
    const int64_t capacity = WINDOW_GROUPS * args.group_rows;
    int64_t index = args.cuts[task], plane = index / args.rows.count, row = index % args.rows.count;
    for (; DNNB_VECTORS == 1 && DNNB_WHOLE && args.joins_planes &&
           index + QUAD_VECTORS * args.rows.count <= end;
         index += QUAD_VECTORS * args.rows.count, plane += QUAD_VECTORS)
        join_planes(&args, from, to, plane);
    for (int64_t waiting = 0, rows = 1; index < end; index += rows) {
        pixel whole = {.rows = taps_of(&args.rows, row),
                       .columns = only,
                       .from = plane * args.from_plane,
                       .to = index * length,
                       .lowest = args.lowest,
                       .streams = args.to.streams};
        const bool repeats = DNNB_WINDOW == WINDOW_COPY && row > 0 && index > args.cuts[task] &&
                             whole.rows.first->offset == whole.rows.first[-1].offset;
        if (DNNB_PICKS)
            rows = min_i64(args.alike[row], min_i64(capacity - waiting, end - index));
        if ((row += rows) == args.rows.count) {
            row = 0;
            plane++;
        }
        if (DNNB_WINDOW == WINDOW_COPY) {
            copy_row(&args, from, to, whole, repeats);
            continue;
        }
        if (!DNNB_PICKS && (args.is_direct || DNNB_WINDOW >= WINDOW_ROUTE)) {
            join_row(&args, from, to, whole);
            continue;
        }
        const pixel down = {.rows = whole.rows,
                            .columns = only,
                            .from = whole.from,
                            .to = waiting * args.from_row,
                            .lowest = args.lowest};
        join_pixel(from, work, down, rows * args.from_row, false);
        if (!DNNB_PICKS) {
            whole.rows = only;
            whole.from = 0;
            const bool stacks =
                DNNB_PIXELS > 1 && args.stacks_rows && index - waiting + DNNB_PIXELS <= end;
            if (!stacks) {
                join_row(&args, work, to, whole);
            } else if (++waiting == DNNB_PIXELS) {
                whole.to -= (DNNB_PIXELS - 1) * length;
                join_stack(&args, work, to, whole);
                waiting = 0;
            }
        } else if ((waiting += rows) == capacity || index + rows == end) {
            const int64_t last = whole.rows.first < whole.rows.end ? whole.rows.first->offset : 0;
            const char *ahead =
                element(DNNB_SOURCE, from.values, whole.from + last) + READING_AHEAD;
            pick_rows(&args, work, to, index + rows - waiting, waiting, ahead);
            waiting = 0;
        }
    }
    if (args.to.streams)
        stream_fence();
}
