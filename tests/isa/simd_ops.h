#ifndef DNNB_TEST_SIMD_OPS_H
#define DNNB_TEST_SIMD_OPS_H

#include "dnnbench.h"

enum {
    LOAD,
    STORE,
    STORE_SATURATED,
    WIDEN_BYTES,
    FMA,
    MAX,
    MIN,
    SQRT,
    ROUND,
    SUM,
    DOT_S16,
    DOT_8,
    DOT_BF16,
    COUNT_BITS,
    LOOKUP,
    ZIP_LOW,
    ZIP_HIGH,
    MASK_BITS,
    STREAM,
    LOAD_HALVES,
    PACK_8,
    ZIP_8,
    EXCHANGE,
    TRANSPOSE,
    OPERATIONS
};

void run_isa(int op, dnnb_type type, int lanes, const char *in, char *out);
void run_portable(int op, dnnb_type type, int lanes, const char *in, char *out);

#endif
