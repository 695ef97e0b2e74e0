/* The stages of Winograd's algorithm. The file that includes this defines the transforms. */
#include "conv/winograd_api.h"
#include "ukernel/finish.h"

enum { TAPS = 3, INPUTS = 6, OUTPUTS = 4, POINTS = INPUTS * INPUTS };

INLINE void transform_vector(const winograd_args *args, const winograd_patch *patch, bool is_inside,
                             int64_t lanes, const char *corner, char *to) {
    const int64_t row_stride = args->row_stride, column_stride = args->column_stride;
    const int64_t point_stride = args->point_stride;
    operand across[INPUTS][INPUTS];
    for (int y = 0; y < INPUTS; y++) {
        const bool has_row = is_inside || (y >= patch->first_row && y < patch->end_row);
        operand d[INPUTS];
        UNROLL
        for (int x = 0; x < INPUTS; x++) {
            d[x] = (operand){0};
            if (is_inside || (has_row && x >= patch->first_column && x < patch->end_column))
                d[x] = load_source(corner + y * row_stride + x * column_stride, lanes);
        }
        spread(d);
        UNROLL
        for (int x = 0; x < INPUTS; x++)
            across[x][y] = d[x];
    }
    for (int x = 0; x < INPUTS; x++) {
        operand d[INPUTS];
        UNROLL
        for (int y = 0; y < INPUTS; y++)
            d[y] = across[x][y];
        spread(d);
        UNROLL
        for (int y = 0; y < INPUTS; y++)
            vi_store(to + (x * INPUTS + y) * point_stride, (vi)d[y]);
    }
}

/* The bytes that a slice's channels take in a transformed point, in whole vectors. */
INLINE int64_t slice_bytes(const winograd_args *args) {
    return (args->channels + OPERAND_LANES - 1) / OPERAND_LANES * VEC_BYTES;
}

INLINE void transform_patch(const winograd_args *args, const winograd_task *task,
                            const winograd_patch *patch, const char *src, char *points) {
    const bool is_inside = patch->end_row - patch->first_row == INPUTS &&
                           patch->end_column - patch->first_column == INPUTS;
    for (int64_t v = task->first; v < task->end; v++) {
        const char *corner = src + patch->src + args->src_vectors[v];
        const int64_t lanes = min_i64(OPERAND_LANES, args->channels - v * OPERAND_LANES);
        if (is_inside && lanes == OPERAND_LANES)
            transform_vector(args, patch, true, OPERAND_LANES, corner, points + v * VEC_BYTES);
        else
            transform_vector(args, patch, false, lanes, corner, points + v * VEC_BYTES);
    }
}

void winograd_transform(const void *raw, int64_t task_index, int64_t thread) {
    const winograd_args *args = raw;
    const winograd_task *task = &args->tasks[task_index];
    const char *src = buffer_of(args->src, thread);
    char *points = buffer_of(args->points, thread) + task->points;
    for (int64_t i = 0; i < task->patches; i++)
        for (int64_t slice = 0; slice <= args->later_slices; slice++)
            transform_patch(args, task,
                            &args->patches[slice * args->patch_count + task->first_patch + i], src,
                            points + i * args->patch_stride + slice * slice_bytes(args));
}

/* An odd number of cache lines, so that a patch's 36 products fall in different sets. */
INLINE int64_t product_plane(const winograd_args *args, const winograd_task *task) {
    return (task->patches * args->panel_width * WORD_BYTES + CACHE_LINE - 1) / CACHE_LINE *
               CACHE_LINE |
           CACHE_LINE;
}

/* Finishes the filter transform. Of the three stored matrices, the first and last are points 0 and
 * 5 as they are; this writes points 1 to 4. */
static void expand(const char *stored, char *expanded, int64_t matrix_bytes) {
    for (int64_t at = 0; at < matrix_bytes; at += VEC_BYTES) {
        operand points[INPUTS - 2];
        inner_points((operand)vi_load(stored + at), (operand)vi_load(stored + matrix_bytes + at),
                     (operand)vi_load(stored + 2 * matrix_bytes + at), points);
        UNROLL
        for (int i = 0; i < INPUTS - 2; i++)
            vi_store(expanded + i * matrix_bytes + at, (vi)points[i]);
    }
}

static void multiply_panel(const winograd_args *args, const winograd_task *task,
                           const conv_panel *panel, int64_t thread) {
    const brgemm_kernel kernel = args->microkernel.by_vectors[panel->vectors - 1];
    const int64_t tiles = (task->patches + args->microkernel.mr - 1) / args->microkernel.mr;
    const int64_t rows = task->patches / tiles, taller = task->patches % tiles;
    const int64_t matrix_bytes = args->steps * panel->vectors * args->microkernel.step_bytes;
    char *expanded = args->expanded.base ? buffer_of(args->expanded, thread) : NULL;
    const int64_t column_bytes = (expanded ? TAPS : INPUTS) * matrix_bytes;
    const brgemm_run run = {.steps = args->steps};
    brgemm_call call = {
        .a_rows = args->patch_rows,
        .runs = &run,
        .end_runs = &run + 1,
        .sum_stride = args->panel_width * WORD_BYTES,
        .ahead = args->weights + panel->weights,
    };
    for (int64_t k = 0; k < POINTS; k++) {
        const char *column = args->weights + panel->weights + k / INPUTS * column_bytes;
        const int64_t y = k % INPUTS;
        if (expanded && y == 0)
            expand(column, expanded, matrix_bytes);
        if (!expanded || y == 0)
            call.b = column + y * matrix_bytes;
        else
            call.b =
                y == INPUTS - 1 ? column + 2 * matrix_bytes : expanded + (y - 1) * matrix_bytes;
        const char *next = expanded ? column + column_bytes : call.b + matrix_bytes;
        call.ahead = call.ahead < next ? next : call.ahead;
        call.ahead_end = next + (expanded ? column_bytes : 2 * matrix_bytes);
        call.in_cache = call.b;
        call.a = buffer_of(args->points, thread) + task->points + k * args->point_stride;
        call.sums = buffer_of(args->products, thread) + k * product_plane(args, task);
        if (taller)
            kernel(&call, rows + 1, taller);
        call.a += taller * (rows + 1) * args->patch_stride;
        call.sums += taller * (rows + 1) * call.sum_stride;
        kernel(&call, rows, tiles - taller);
    }
}

INLINE void emit_vector(const winograd_args *args, const winograd_patch *patch, bool is_whole,
                        const char *products, int64_t plane, tile_target to, char *sums) {
    total down[OUTPUTS][INPUTS];
    for (int x = 0; x < INPUTS; x++) {
        total m[INPUTS];
        UNROLL
        for (int y = 0; y < INPUTS; y++)
            m[y] = (total)vi_load(products + (x * INPUTS + y) * plane);
        gather(m);
        UNROLL
        for (int y = 0; y < OUTPUTS; y++)
            down[y][x] = m[y];
    }
    const char *bias = args->bias + to.channel * WORD_BYTES;
    const int64_t *bias_rows = ACCUMULATES_FLOATS ? NULL : args->bias_rows;
    const int64_t columns = is_whole ? OUTPUTS : patch->columns;
    const int64_t row_bytes = args->panel_width * WORD_BYTES;
    for (int64_t y = 0; y < patch->rows; y++, to.pixels += columns) {
        total m[INPUTS];
        UNROLL
        for (int x = 0; x < INPUTS; x++)
            m[x] = down[y][x];
        gather(m);
        tile t;
        UNROLL
        for (int x = 0; x < OUTPUTS; x++) {
            const int64_t pixel = patch->first_pixel + y * columns + min_i64(x, columns - 1);
            t.at[x][0] = whole_sum(m[x], bias + (bias_rows ? bias_rows[pixel] : 0));
        }
        if (is_whole) {
            tile_finish(&t, OUTPUTS, 1, &args->epilogue.folded, to);
            continue;
        }
        for (int x = 0; x < columns; x++) {
            tile one;
            one.at[0][0] = t.at[x][0];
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
    const winograd_patch *first = &args->patches[task->first_patch];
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
            if (panel->is_short && patch->columns == OUTPUTS)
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
        args->microkernel.setup();
    for (int64_t panel = task->first; panel < task->end; panel++) {
        multiply_panel(args, task, &args->panels[panel], thread);
        emit_panel(args, task, &args->panels[panel], thread);
    }
}
