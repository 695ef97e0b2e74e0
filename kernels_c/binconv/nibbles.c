#include "binconv/binconv_api.h"
#include "conv/task.h"
#include "ukernel/tile.h"

/* A step adds at most 4 to a byte, so the bytes are widened only after this even number. */
enum { TABLE_BYTES = 16, STEPS_PER_BYTE = 62, BYTES_PER_LANE = 4 };

typedef struct {
    const conv_args *args;
    const conv_panel *panel;
    const char *src;
    char *dst, *sums;
    int64_t first_pixel;
} pass;

/* Takes twice each byte's count off its sum. The weights are ordered so that byte b of every lane
 * belongs to the b-th vector of channels. With `pixels`, the results go there as f32. */
INLINE void widen(const tile *t, int rows, int vectors, const char *from, int64_t from_stride,
                  char *to, int64_t to_stride, const int64_t *pixels, const int64_t *columns) {
    FOR_ROWS(r, rows) {
        FOR_VECTORS(v, vectors) {
            const vu counts = (vu)t->at[r][v];
            char *results = pixels ? to + pixels[r] + columns[v] : NULL;
            UNROLL
            for (int b = 0; b < BYTES_PER_LANE; b++) {
                const int64_t column = (v * BYTES_PER_LANE + b) * VEC_BYTES;
                const vu twice = (b ? counts >> (8 * b - 1) : counts << 1) & 0x1fe;
                const vi sum = vi_load(from + r * from_stride + column) - (vi)twice;
                if (pixels)
                    vf_store(results + b * VEC_BYTES, vf_from_int(sum));
                else
                    vi_store(to + r * to_stride + column, sum);
            }
        }
    }
}

/* How far the reduction has come. */
typedef struct {
    const conv_run *run, *end_run;
    int64_t done;
} position;

INLINE void count(tile *t, int rows, int vectors, const char *const *data, const char *weights,
                  position *p) {
    const int64_t step_bytes = vectors * VEC_BYTES;
    for (int64_t room = STEPS_PER_BYTE; room > 0 && p->run < p->end_run;) {
        const int64_t steps = min_i64(room, p->run->steps - p->done);
        const char *nibbles = weights + (p->run->first_step + p->done) * step_bytes;
        int64_t at = p->run->src + p->done * TABLE_BYTES;
        const int64_t end = at + steps * TABLE_BYTES;
        if (steps % 2) {
            tile_step(t, rows, vectors, data, at, nibbles);
            at += TABLE_BYTES;
            nibbles += step_bytes;
        }
        for (; at != end; at = opaque(at + 2 * TABLE_BYTES), nibbles += 2 * step_bytes) {
            tile_step(t, rows, vectors, data, at, nibbles);
            tile_step(t, rows, vectors, data, at + TABLE_BYTES, nibbles + step_bytes);
        }
        room -= steps;
        p->done += steps;
        if (p->done == p->run->steps)
            *p = (position){p->run + 1, p->end_run, 0};
    }
}

INLINE void run_strip(int rows, int vectors, const pass *p, const conv_strip *strip) {
    const conv_args *args = p->args;
    const int64_t *starts = args->run_starts + strip->tap_class;
    const int64_t row_bytes = sum_row_bytes(args);
    const int64_t end_pixel = strip->first_pixel + strip->tiles * rows;
    for (int64_t pixel = strip->first_pixel; pixel < end_pixel; pixel += rows) {
        char *sums = p->sums + (pixel - p->first_pixel) * row_bytes;
        const char *so_far = args->initial + strip->tap_class * args->initial_stride +
                             p->panel->channel * WORD_BYTES;
        const char *data[MAX_ROWS];
        FOR_ROWS(r, rows)
            data[r] = p->src + args->src_pixels[pixel + r];
        position next = {args->runs + starts[0], args->runs + starts[1], 0};
        int64_t so_far_stride = 0;
        do {
            tile t;
            tile_clear(&t, rows, vectors);
            count(&t, rows, vectors, data, args->weights + p->panel->weights, &next);
            if (next.run == next.end_run && p->panel->is_short)
                widen(&t, rows, vectors, so_far, so_far_stride, p->dst, 0,
                      args->epilogue.dst.pixels + pixel, p->panel->dst);
            else
                widen(&t, rows, vectors, so_far, so_far_stride, sums, row_bytes, NULL, NULL);
            so_far = sums;
            so_far_stride = row_bytes;
        } while (next.run < next.end_run);
    }
}

#define TILE(rows, vectors)                                                                        \
    NOINLINE void nibble_tile_##rows##x##vectors(const pass *p, const conv_strip *strip) {         \
        run_strip(rows, vectors, p, strip);                                                        \
    }
EACH_TILE(TILE)
#define ENTRY(rows, vectors) [(vectors) - 1][(rows) - 1] = nibble_tile_##rows##x##vectors,
static void (*const TILES[MAX_VECTORS][MAX_ROWS])(const pass *,
                                                  const conv_strip *) = {EACH_TILE(ENTRY)};

void binconv_nibbles(const void *raw, int64_t task_index, int64_t thread) {
    const conv_args *args = raw;
    const conv_task *task = &args->tasks[task_index];
    pass p = {
        .args = args,
        .dst = buffer_of(args->epilogue.dst.data, thread),
        .sums = buffer_of(args->sums, thread),
        .first_pixel = task->first_pixel,
    };
    for (int64_t panel = task->first_panel; panel < task->end_panel; panel++) {
        p.panel = &args->panels[panel];
        p.src = buffer_of(args->src, thread) + p.panel->src[0];
        for (int64_t i = task->first_strip; i < task->end_strip; i++)
            TILES[p.panel->vectors - 1][args->strips[i].rows - 1](&p, &args->strips[i]);
        if (!p.panel->is_short)
            finish_panel(args, task, p.panel, p.sums, thread);
    }
}
