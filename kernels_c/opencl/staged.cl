/* The width-blocked, channels-last and first-layer variants. A work-group copies CHUNK words of
 * each of its source pixels to local memory, zeros for padding, and its TILES tiles read them
 * there.
 *
 * With BY_ROWS its pixels lie in one output row, and one copy serves STAGED_ROWS whole rows of the
 * filter. Otherwise they are any neighbours by number, and each tap needs a copy. */
#include "tile.cl"

enum {
    GROUP_PIXELS = TILES * PIXELS,
    CHUNKS = WORDS / CHUNK,
    STAGED_TAPS = BY_ROWS ? STAGED_ROWS * KERNEL_W : 1,
    ROUNDS = TAPS / STAGED_TAPS * CHUNKS,
    COLUMN_STEP = BY_ROWS ? SOURCE_STEP : 1,
    COLUMN_SIZE = CHUNK * PARTS,
    UNITS = CHUNK / UNIT_WORDS,
};

typedef struct {
    OFFSET row, first;
    int phase;
} strip;

INLINE strip own_strip(OFFSET number) {
    const OFFSET line = number / STRIPS_PER_LINE;
    const strip own = {line / PHASES, number % STRIPS_PER_LINE * GROUP_PIXELS, line % PHASES};
    return own;
}

INLINE pixel output_of(strip s, int index) {
    return BY_ROWS ? in_row(s.row, s.phase + (s.first + index) * PHASES)
                   : numbered(s.first + index);
}

INLINE pixel source_of_column(strip s, int tap, int column) {
    pixel source = source_of(output_of(s, BY_ROWS ? 0 : column), tap);
    if (BY_ROWS) {
        const int w = (int)s.first * SOURCE_STEP + LOWEST_SHIFT + column;
        source.w = (uint)w < IN_W ? w : OUTSIDE;
    }
    return source;
}

INLINE bool has_row(strip s, int tap) {
    const pixel source = source_of(output_of(s, 0), tap);
    return (source.d | source.h) >= 0;
}

/* The column that a strip's first pixel reads for a tap of a row, unless its phase has no such tap.
 */
INLINE int first_column(strip s, int tap) {
    const int reach = tap * SPACING_W, scaled = s.phase + PADDING_W - reach;
    if (!(BACKWARD && BY_ROWS))
        return reach;
    return scaled % PHASES ? OUTSIDE : scaled / PHASES - LOWEST_SHIFT;
}

INLINE int first_tap_of(uint round) { return round / CHUNKS * STAGED_TAPS; }
INLINE int first_word_of(uint round) { return round % CHUNKS * CHUNK; }

/* UNIT_WORDS words, from a group's channel `within` on. */
INLINE void copy_unit(local uint *to, global const uchar *from, int group, int within,
                      bool is_present) {
    const tensor layout = SRC;
    const int channel = group * INPUTS + within;
#if UNIT_WORDS == 4
    const uint4 words = is_present ? *(global const uint4 *)(from + along(layout.c, channel)) : 0;
    *(local four_word_parts *)to = parts_of_four(words);
#else
    uint word = 0;
    if (is_present && SRC_HAS_WORDS)
        word = *(global const uint *)(from + along(layout.c, channel));
    UNROLL
    for (int i = 0; i < 4; i++)
        if (is_present && !SRC_HAS_WORDS && within + i < INPUTS)
            word |= (uint)from[along(layout.c, channel + i)] << 8 * i;
    *(local word_parts *)to = parts_of(word);
#endif
}

/* Neighbouring work-items should read neighbouring units. One that is alone takes whole columns,
 * and finds each one's place only once. On a GPU the loads of all rows are under way together. */
ROUTINE void stage(local uint *staged, global const uchar *src, OFFSET number, int group,
                   uint round, uint item) {
    const strip s = own_strip(number);
    const int first_tap = first_tap_of(round), first_word = first_word_of(round);
    enum { SHARERS = LOCAL_ITEMS == 1 ? 1 : UNITS };
    const tensor layout = SRC;
    for (uint job = item; job < COLUMNS * SHARERS; job += LOCAL_ITEMS * LOCAL_TILES)
        STEP_LOOP
    for (int row = 0; row < STAGED_ROWS; row++) {
        const pixel source = source_of_column(s, first_tap + row * KERNEL_W, job / SHARERS);
        const bool is_real = is_inside(source) && source.n < IMAGES;
        global const uchar *from = src + (is_real ? pixel_offset(layout, source) : 0);
        local uint *column = staged + (row * COLUMNS + job / SHARERS) * COLUMN_SIZE;
        for (int i = 0; i < UNITS / SHARERS; i++) {
            const int word = (job % SHARERS + i) * UNIT_WORDS, within = 4 * (first_word + word);
            copy_unit(column + word * PARTS, from, group, within,
                      is_real && (4 * WORDS - 3 <= INPUTS || within < INPUTS));
        }
    }
}

ROUTINE void accumulate(tile *kept, local const uint *staged, global const ints *weights,
                        OFFSET number, uint round) {
    enum { FILTER_ROWS = BY_ROWS ? STAGED_ROWS : 1, ROW_TAPS = BY_ROWS ? KERNEL_W : 1 };
    const strip s = own_strip(number);
    tile sums = {0};
    if (ROUNDS > 1 && round > 0)
        sums = *kept;
    for (int row = 0; row < FILTER_ROWS; row++) {
        const int first_tap = first_tap_of(round) + row * ROW_TAPS;
        if (BY_ROWS && !has_row(s, first_tap))
            continue;
#if CHUNK == 1
        /* With one word for each pixel, neighbouring taps share most of their loads. */
        STEP_LOOP
#endif
        for (int tap = 0; tap < ROW_TAPS; tap++) {
            const int column = first_column(s, tap);
            if (column == OUTSIDE)
                continue;
            local const uint *data = staged + (row * COLUMNS + column) * COLUMN_SIZE;
            global const ints *step = weights_at(weights, first_tap + tap, first_word_of(round));
            STEP_LOOP
            for (int part = 0; part < COLUMN_SIZE; part++, step += STEP_VECTORS) {
                MULTIPLY_TILE(sums, step, data[r * COLUMN_STEP * COLUMN_SIZE + part]);
            }
        }
    }
    *kept = sums;
}

ROUTINE void finish_tile(const tile *sums, const ending *given, OFFSET number, int first_pixel,
                         int group, int first_channel) {
    const strip s = own_strip(number);
    const ending e = *given;
    FINISH_TILE(e, *sums, output_of(s, first_pixel + r), group, first_channel);
}

/* The local memory is an argument, since PoCL loses a local variable that a routine is given. */
TILE_KERNEL void convolve(CONV_PARAMETERS, local four_word_parts *room) {
    local uint *staged = (local uint *)room;
    const OFFSET number = get_group_id(0) % STRIPS, panel_set = get_group_id(0) / STRIPS;
    const uint copier = get_local_id(1) * LOCAL_ITEMS + get_local_id(0);
    const ending e = {dst, factors, owed, operands};

    tile sums[OWN_ITEMS][OWN_TILES];
    for (uint round = 0; round < ROUNDS; round++) {
        stage(staged, src, number, panel_set / PANEL_SETS, round, copier);
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_OWN(i, OWN_ITEMS) FOR_OWN(t, OWN_TILES) {
            const panel own = own_panel(weights, panel_set, item_number(i));
            const uint first_column = tile_number(t) * PIXELS * COLUMN_STEP;
            accumulate(&sums[i][t], staged + first_column * COLUMN_SIZE, own.weights, number,
                       round);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    FOR_OWN(i, OWN_ITEMS) FOR_OWN(t, OWN_TILES) {
        const panel own = own_panel(weights, panel_set, item_number(i));
        finish_tile(&sums[i][t], &e, number, tile_number(t) * PIXELS, own.group, own.first_channel);
    }
}
