/* dwconv_3x3 for bytes. A lane holds one channel's whole column under the filter, so that a dot
 * product takes three taps at once. A panel's vectors are adjacent, and are loaded together.
 * DNNB_FLIPS says that the source's sign must change, as the initial sums expect. With
 * DNNB_PARTIAL a panel's last vector may be partial. */
#include "conv/dwconv_3x3.h"
#include "conv/task.h"
#include "ukernel/finish.h"

/* Without a dot product of bytes, a column is two words: its outer rows, and its middle one. */
#ifdef DNNB_ARITHMETIC_S16
enum { PARTS = 2 };
#else
enum { PARTS = 1 };
#endif
enum { SIGN_BIT = 0x80 };

typedef struct {
    vi at[PARTS][MAX_VECTORS];
} column;

/* One panel of one strip. */
typedef struct {
    const conv_args *args;
    const conv_strip *strip;
    const char *rows[FILTER_ROWS], *initial;
    /* By tap, part and vector; and which of their bytes belong to rows that the strip has. */
    const char *weights;
    int32_t row_mask;
    int64_t columns;
    tile_target to;
    /* Where the strip's sums go, if the short epilogue cannot take them. */
    char *sums;
} sweep;

INLINE vi load_part(const char *from, int vectors, int64_t channels) {
#ifdef SIMD_HAS_LOAD_BYTES
    return vi_load_bytes(from, vectors * LANES, channels);
#else
    (void)channels;
    return load_widened(DNNB_S32, from, vectors * LANES / WORD_BYTES);
#endif
}

INLINE column load_column(int vectors, inputs *in) {
    vi rows[FILTER_ROWS];
    FOR_FILTER_ROWS(r, FILTER_ROWS) {
        const char *from = in->rows[r] + in->at;
        rows[r] = vectors == MAX_VECTORS && !DNNB_PARTIAL ? vi_load(from)
                                                          : load_part(from, vectors, in->lanes);
        rows[r] = DNNB_FLIPS ? (vi)((vb)rows[r] ^ SIGN_BIT) : rows[r];
    }
    column c;
    vi_zip_8(c.at[0], rows[0], rows[1], rows[2], rows[2]);
    in->at += in->column_bytes;
    FOR_VECTORS(v, PARTS == 2 ? vectors : 0) {
        c.at[PARTS - 1][v] = (vi)((vh)c.at[0][v] >> 8);
        c.at[0][v] = (vi)((vh)c.at[0][v] & UINT8_MAX);
    }
    return c;
}

INLINE column load_tap(int vectors, const sweep *s, int tap) {
    const int32_t outer = (int32_t)((s->row_mask & 0x00ff00ff) * 0x101U);
    const int32_t middle = s->row_mask & 0xff00 ? -1 : 0;
    column c;
    FOR_VECTORS(v, vectors) {
        const char *at = s->weights + (tap * PARTS * vectors + v) * VEC_BYTES;
        c.at[0][v] = vi_load(at) & (PARTS == 2 ? outer : s->row_mask);
        if (PARTS == 2)
            c.at[PARTS - 1][v] = vi_load(at + vectors * VEC_BYTES) & middle;
    }
    return c;
}

INLINE tile with_column(tile t, int vectors, const column *data, const column *weights) {
    FOR_VECTORS(v, vectors) {
        t.at[0][v] = multiply_add(t.at[0][v], data->at[0][v], weights->at[0][v]);
        if (PARTS == 2)
            t.at[0][v] =
                multiply_add(t.at[0][v], data->at[PARTS - 1][v], weights->at[PARTS - 1][v]);
    }
    return t;
}

/* Padding changes what a zero point adds to a line's first and last sums. */
INLINE const char *initial_at(const sweep *s, int64_t pixel) {
    return s->initial + (s->args->initial_rows ? s->args->initial_rows[pixel] : 0);
}

INLINE tile loaded(int vectors, const char *from) {
    tile t;
    tile_load(&t, 1, vectors, from, 0);
    return t;
}

INLINE void emit(tile t, int rows, int vectors, const short_epilogue *folded, tile_target to,
                 char *sums, int64_t row_bytes, int64_t pixel) {
    to.pixels += pixel;
    if (folded)
        tile_finish(&t, rows, vectors, folded, to);
    else
        tile_store(&t, rows, vectors, sums + pixel * row_bytes, row_bytes);
}

/* Along a segment. `sum` lacks only the right tap, and `c` is the column under the middle one. */
typedef struct {
    column left, middle, right, c;
    tile sum;
    inputs in;
} walk;

/* The sums of the next `rows` outputs, none of which is the segment's last. */
INLINE tile next_outputs(walk *w, int rows, int vectors, int stride, const char *initial) {
    tile done;
    FOR_ROWS(r, rows) {
        tile next = loaded(vectors, initial);
        if (stride == 1)
            next = with_column(next, vectors, &w->c, &w->left);
        w->c = load_column(vectors, &w->in);
        const tile whole = with_column(w->sum, vectors, &w->c, &w->right);
        FOR_VECTORS(v, vectors)
            done.at[r][v] = whole.at[0][v];
        if (stride == 2) {
            next = with_column(next, vectors, &w->c, &w->left);
            w->c = load_column(vectors, &w->in);
        }
        w->sum = with_column(next, vectors, &w->c, &w->middle);
    }
    return done;
}

INLINE void roll(int vectors, int stride, bool is_short, const sweep *s) {
    const conv_args *args = s->args;
    /* Copies, which no store can be taken to change. */
    const short_epilogue own = args->epilogue.folded, *folded = is_short ? &own : NULL;
    const int64_t adjacent[MAX_VECTORS] = {0, LANES, 2 * LANES, 3 * LANES};
    const int64_t spare = DNNB_PARTIAL ? s->to.spare_lanes : 0;
    const tile_target to = {s->to.base, s->to.pixels, adjacent, s->to.channel, spare};
    const int64_t row_bytes = sum_row_bytes(args), outputs = s->strip->rows;
    const int64_t first = s->strip->first_pixel, end = first + s->strip->tiles * outputs;
    /* The pixels of a narrow panel share the epilogue's choices and its packing. */
    const int together = is_short ? MAX_VECTORS / vectors : 1;
    char *sums = s->sums - first * row_bytes;
    walk w;
    w.left = load_tap(vectors, s, 0);
    w.middle = load_tap(vectors, s, 1);
    w.right = load_tap(vectors, s, 2);
    w.in = (inputs){
        {s->rows[0], s->rows[1], s->rows[2]}, 0, args->column_bytes, vectors * LANES - spare};
    for (int64_t pixel = first; pixel < end; pixel++) {
        const int64_t last = pixel + outputs - 1;
        const char *initial = initial_at(s, pixel + (outputs > 2));
        w.sum = loaded(vectors, initial_at(s, pixel));
        w.in.at = args->src_pixels[pixel];
        if (s->columns & CONV_HAS_FIRST) {
            w.c = load_column(vectors, &w.in);
            w.sum = with_column(w.sum, vectors, &w.c, &w.left);
        } else {
            w.in.at += w.in.column_bytes;
        }
        w.c = load_column(vectors, &w.in);
        w.sum = with_column(w.sum, vectors, &w.c, &w.middle);
        for (; together > 1 && pixel + together <= last; pixel = opaque(pixel + together))
            emit(next_outputs(&w, together, vectors, stride, initial), together, vectors, folded,
                 to, sums, row_bytes, pixel);
        for (; pixel < last; pixel = opaque(pixel + 1))
            emit(next_outputs(&w, 1, vectors, stride, initial), 1, vectors, folded, to, sums,
                 row_bytes, pixel);
        if (s->columns & CONV_HAS_LAST) {
            w.c = load_column(vectors, &w.in);
            w.sum = with_column(w.sum, vectors, &w.c, &w.right);
        }
        FOR_VECTORS(v, args->initial_rows ? vectors : 0) {
            const vu wanted = (vu)vi_load(initial_at(s, last) + v * VEC_BYTES);
            w.sum.at[0][v] =
                vi_add(w.sum.at[0][v], (vi)(wanted - (vu)vi_load(initial + v * VEC_BYTES)));
        }
        emit(w.sum, 1, vectors, folded, to, sums, row_bytes, last);
    }
}

#define KERNEL(vectors, stride)                                                                    \
    NOINLINE void roll_##vectors##_by_##stride(const sweep *s) {                                   \
        if (s->to.base)                                                                            \
            roll(vectors, stride, true, s);                                                        \
        else                                                                                       \
            roll(vectors, stride, false, s);                                                       \
    }
ROWS_TO_4(KERNEL, 1)
ROWS_TO_4(KERNEL, 2)
#define ENTRY(vectors, stride) [(stride) - 1][(vectors) - 1] = roll_##vectors##_by_##stride,
static void (*const KERNELS[2][MAX_VECTORS])(const sweep *) = {ROWS_TO_4(ENTRY, 1)
                                                                   ROWS_TO_4(ENTRY, 2)};

static void run_panel(const conv_args *args, const conv_task *task, int64_t index, int64_t thread) {
    const conv_panel *panel = &args->panels[index];
    const char *src = buffer_of(args->src, thread) + panel->src[0];
    char *dst = buffer_of(args->epilogue.dst.data, thread) + panel->dst[0];
    sweep s;
    s.args = args;
    s.weights = args->weights + panel->weights;
    s.initial = args->initial + panel->channel * WORD_BYTES;
    s.to = (tile_target){panel->is_short ? dst : NULL, args->epilogue.dst.pixels, NULL,
                         panel->channel, panel->spare_lanes};
    for (int64_t i = task->first_strip; i < task->end_strip; i++) {
        s.strip = &args->strips[i];
        const conv_window *window = &args->windows[s.strip->tap_class];
        const int64_t *run_starts = args->run_starts + s.strip->tap_class;
        /* A row that the strip lacks reads another's source. */
        FOR_FILTER_ROWS(r, FILTER_ROWS)
            s.rows[r] = src + args->runs[run_starts[0]].offset;
        s.row_mask = 0;
        for (int64_t run = run_starts[0]; run < run_starts[1]; run++) {
            const int64_t row = args->runs[run].first_step / FILTER_TAPS;
            s.rows[row] = src + args->runs[run].offset;
            s.row_mask |= UINT8_MAX << 8 * row;
        }
        s.columns = window->columns;
        s.sums = panel_sums(args, task, index, thread) +
                 (s.strip->first_pixel - task->first_pixel) * sum_row_bytes(args);
        KERNELS[window->stride - 1][panel->vectors - 1](&s);
    }
}

void dwconv_3x3_bytes(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    for (int64_t index = task->first_panel; index < task->end_panel; index++)
        run_panel(args, task, index, thread);
    finish_long_panels(args, task, thread);
}
