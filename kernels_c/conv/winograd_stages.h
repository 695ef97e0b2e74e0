/* The stages of Winograd's algorithm. The file that includes this defines the transforms. */
#include "conv/winograd_source.h"
#include "ukernel/finish.h"

void winograd_transform(const void *raw, int64_t task_index, int64_t thread) {
    const winograd_args *args = raw;
    const winograd_task *task = &args->tasks[task_index];
    const winograd_source *src = &args->src;
    const char *data = buffer_of(src->data, thread);
    char *points = buffer_of(src->points, thread) + task->points + task->first * VEC_BYTES;
    for (int64_t i = 0; i < task->patches; i++, points += src->patch_stride)
        for (int64_t slice = 0; slice < args->slices; slice++)
            transform_patch(src, &src->patches[slice * src->patch_count + task->first_patch + i],
                            data, task->first, task->end, points + slice * args->slice_bytes);
}

/* An odd number of cache lines, so that a patch's products fall in different sets. */
INLINE int64_t product_plane(const winograd_args *args, const winograd_task *task) {
    return (task->patches * args->panel_width * WORD_BYTES + CACHE_LINE - 1) / CACHE_LINE *
               CACHE_LINE |
           CACHE_LINE;
}

static void multiply_panel(const winograd_args *args, const winograd_task *task,
                           const conv_panel *panel, int64_t thread) {
    const brgemm_kernel kernel = args->microkernel.by_vectors[panel->vectors - 1];
    const int64_t tiles = (task->patches + args->microkernel.mr - 1) / args->microkernel.mr;
    const int64_t rows = task->patches / tiles, taller = task->patches % tiles;
    const int64_t matrix_bytes = args->steps * panel->vectors * args->microkernel.step_bytes;
    const brgemm_run run = {.steps = args->steps};
    brgemm_call call = {
        .a_rows = args->patch_rows,
        .runs = &run,
        .end_runs = &run + 1,
        .sum_stride = args->panel_width * WORD_BYTES,
        .ahead = args->weights + panel->weights,
    };
    for (int64_t k = 0; k < POINTS; k++) {
        call.b = args->weights + panel->weights + k * matrix_bytes;
        const char *next = call.b + matrix_bytes;
        call.ahead = call.ahead < next ? next : call.ahead;
        call.ahead_end = next + 2 * matrix_bytes;
        call.in_cache = call.b;
        call.a = buffer_of(args->src.points, thread) + task->points + k * args->src.point_stride;
        call.sums = buffer_of(args->products, thread) + k * product_plane(args, task);
        if (taller)
            kernel(&call, rows + 1, taller);
        call.a += taller * (rows + 1) * args->src.patch_stride;
        call.sums += taller * (rows + 1) * call.sum_stride;
        kernel(&call, rows, tiles - taller);
    }
}

/* A row of a whole patch, in as many tiles as it takes. */
INLINE void finish_row(const accumulator *row, const short_epilogue *folded, tile_target to) {
    UNROLL
    for (int first = 0; first < ACROSS_OUTPUTS; first += MAX_ROWS, to.pixels += MAX_ROWS) {
        const int rows = ACROSS_OUTPUTS - first < MAX_ROWS ? ACROSS_OUTPUTS - first : MAX_ROWS;
        tile t;
        FOR_ROWS(r, rows)
            t.at[r][0] = row[first + r];
        tile_finish(&t, rows, 1, folded, to);
    }
}

INLINE void emit_vector(const winograd_args *args, const winograd_patch *patch, bool is_whole,
                        const char *products, int64_t plane, tile_target to, char *sums) {
    total down[DOWN_OUTPUTS][ACROSS], m[MOST_POINTS];
    for (int x = 0; x < ACROSS; x++) {
        FOR_POINTS(y, DOWN)
            m[y] = (total)vi_load(products + (x * DOWN + y) * plane);
        gather(DOWN, DOWN_OUTPUTS, m);
        FOR_POINTS(y, DOWN_OUTPUTS)
            down[y][x] = m[y];
    }
    const char *bias = args->bias + to.channel * WORD_BYTES;
    const int64_t *bias_rows = ACCUMULATES_FLOATS ? NULL : args->bias_rows;
    const int64_t columns = is_whole ? ACROSS_OUTPUTS : patch->columns;
    const int64_t row_bytes = args->panel_width * WORD_BYTES;
    for (int64_t y = 0; y < patch->rows; y++, to.pixels += columns) {
        FOR_POINTS(x, ACROSS)
            m[x] = down[y][x];
        gather(ACROSS, ACROSS_OUTPUTS, m);
        accumulator row[MOST_POINTS];
        FOR_POINTS(x, ACROSS_OUTPUTS) {
            const int64_t pixel = patch->first_pixel + y * columns + min_i64(x, columns - 1);
            row[x] = whole_sum(m[x], bias + (bias_rows ? bias_rows[pixel] : 0));
        }
        if (is_whole) {
            finish_row(row, &args->epilogue.folded, to);
            continue;
        }
        for (int x = 0; x < columns; x++) {
            tile one;
            one.at[0][0] = row[x];
            if (sums)
                tile_store(&one, 1, 1, sums + (y * columns + x) * row_bytes, 0);
            else
                tile_finish(&one, 1, 1, &args->epilogue.folded,
                            (tile_target){to.base, to.pixels + x, to.vectors, to.channel, 0});
        }
    }
}

static void emit_panel(const winograd_args *args, const winograd_task *task,
                       const conv_panel *panel, int64_t thread) {
    const winograd_patch *first = &args->src.patches[task->first_patch];
    const int64_t row_bytes = args->panel_width * WORD_BYTES, plane = product_plane(args, task);
    const int64_t *columns = args->dst_vectors + panel->channel / LANES;
    const int64_t vectors = (panel->channels + LANES - 1) / LANES;
    sum_block block = {
        .sums = buffer_of(args->sums, thread),
        .width = args->panel_width,
        .first_pixel = first->first_pixel,
        .first_channel = panel->channel,
        .channels = panel->channels,
        .thread = thread,
    };
    for (int64_t i = 0; i < task->patches; i++) {
        const winograd_patch *patch = first + i;
        for (int64_t v = 0; v < vectors; v++) {
            const char *products =
                buffer_of(args->products, thread) + i * row_bytes + v * VEC_BYTES;
            const tile_target to = {buffer_of(args->epilogue.dst.data, thread),
                                    args->epilogue.dst.pixels + patch->first_pixel, columns + v,
                                    panel->channel + v * LANES, 0};
            char *sums = block.sums + block.pixels * row_bytes + v * VEC_BYTES;
            if (panel->is_short && patch->columns == ACROSS_OUTPUTS)
                emit_vector(args, patch, true, products, plane, to, NULL);
            else
                emit_vector(args, patch, false, products, plane, to, panel->is_short ? NULL : sums);
        }
        block.pixels += patch->rows * patch->columns;
    }
    if (!panel->is_short)
        args->epilogue.finish(&args->epilogue, &block);
}

void winograd_multiply(const void *raw, int64_t task_index, int64_t thread) {
    const winograd_args *args = raw;
    const winograd_task *task = &args->tasks[task_index];
    if (args->microkernel.setup)
        args->microkernel.setup(args->microkernel.a_bytes);
    for (int64_t panel = task->first; panel < task->end; panel++) {
        multiply_panel(args, task, &args->panels[panel], thread);
        emit_panel(args, task, &args->panels[panel], thread);
    }
}
