/* A microkernel of a matrix unit's shape, in plain C: 16 rows by 16 columns, and 64 bytes of k. */
#include <string.h>

#include "ukernel/brgemm_api.h"

enum { MR = 16, LANES = 16, NR = LANES * DNNB_VECTORS, K_BYTES = 64 };

#if defined(DNNB_ARITHMETIC_F32)
typedef float a_value, b_value, sum;
enum { GROUP = 1 };
#elif defined(DNNB_ARITHMETIC_S16)
typedef int16_t a_value, b_value;
typedef uint32_t sum;
enum { GROUP = 4 };
#else
typedef uint8_t a_value;
typedef int8_t b_value;
typedef uint32_t sum;
enum { GROUP = 4 };
#endif
enum { KR = K_BYTES / sizeof(a_value) };

static _Thread_local int is_set_up;

void brgemm_setup(int64_t a_bytes) { is_set_up = a_bytes == K_BYTES; }

void brgemm(brgemm_call *call, int64_t rows, int64_t tiles) {
    if (!is_set_up || rows > MR || call->folded)
        __builtin_trap();
    for (int64_t row = 0; row < rows * tiles; row++) {
        sum sums[NR] = {0};
        if (call->initial)
            memcpy(sums, call->initial + row * call->initial_stride, sizeof sums);
        for (const brgemm_run *run = call->runs; run < call->end_runs; run++) {
            const a_value *a = (const a_value *)(call->a + call->a_rows[row] + run->offset);
            const b_value *b = (const b_value *)call->b + run->first_step * KR * NR;
            for (int64_t k = 0; k < run->steps * KR; k++)
                for (int column = 0; column < NR; column++)
                    sums[column] += (sum)(a[k] * b[(k / GROUP * NR + column) * GROUP + k % GROUP]);
        }
        memcpy(call->sums + row * call->sum_stride, sums, sizeof sums);
    }
}
