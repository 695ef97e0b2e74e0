/* Products of 8-bit activations and weights of 4 to 8 bits, both with scales along K.
 *
 * A block is 32 values of k. Its products are summed in integers, and then scaled and added in f32.
 * Weights stay narrow in memory. A few rows unpack them in registers; more share a panel of bytes.
 */
#ifndef DNNB_BLOCKS_API_H
#define DNNB_BLOCKS_API_H

#include "ukernel/epilogue_api.h"

enum { BLOCK_VALUES = 32, PANEL_VECTORS = 2 };

/* Of one row of A. `sum` is that of its values, for the weights' offsets. The integer sums of each
 * group start from `start`, which takes the bias off the weights' codes. */
typedef struct {
    int8_t values[BLOCK_VALUES];
    float scale, sum;
    int32_t start[2];
} activation_block;

/* Task t takes `rows_per_task` rows. Offsets of rows are bytes. A source in s8 only has its sums
 * taken; row r then has a scale for each block from scales[scale_rows[r]] on. */
typedef struct {
    const char *from;
    char *to;
    const int64_t *from_rows, *scale_rows;
    const float *scales;
    int64_t rows, rows_per_task, row_bytes, k;
} quantize_args;

void quantize_rows(const void *args, int64_t task, int64_t thread);

/* `b` is the byte at which its matrix of weights starts. */
typedef struct {
    int64_t first_row, rows, first_panel, end_panel, b;
} blocks_task;

/* A panel has PANEL_VECTORS vectors of columns, and is a row of superblocks. Each of those has
 *
 *   for each block, DNNB_BITS planes. A plane has a word for each column, with 4 bytes of adjacent
 * k. Step s takes the next 4 values of k. With 8 bits, plane s is that step. With fewer, the step's
 *     low bits are nibble s % 2 of plane s / 2, and the later planes hold its high bits in turn;
 *   a scale for each column, and then perhaps an offset;
 *   perhaps a signed byte for each group and column, which multiplies the scale; likewise the
 * offset.
 *
 * Sums start from `initial`. With `is_short` they are the results, and go to the epilogue's dst. */
typedef struct {
    const char *a, *b;
    const float *initial;
    const blocks_task *tasks;
    dnnb_buffer unpacked, sums;
    int64_t row_bytes, superblocks, columns;
    int8_t table[16];
    int32_t is_short;
    epilogue epilogue;
} blocks_args;

void matmul_blocks(const void *args, int64_t task, int64_t thread);

#endif
