/* What every kernel file starts from. */
#ifndef DNNB_BASE_H
#define DNNB_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "dnnbench.h"

/* Tiles are written once, with their size as an argument. Forced inlining and unrolling make that
 * size a constant, so the accumulator array becomes registers. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif
#define NOINLINE static __attribute__((noinline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 40")
#endif

enum { CACHE_LINE = 64 };

INLINE int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }

/* Hides a loop's counter from the optimiser, whose arithmetic on trip counts would cost more than
 * a short loop does. */
INLINE int64_t opaque(int64_t value) {
    __asm__("" : "+r"(value));
    return value;
}

/* Adds an address up once. Intel's cores split a multiply-add whose operand has an index in two. */
INLINE const char *address_of(const char *base, int64_t offset) {
    const char *address = base + offset;
    __asm__("" : "+r"(address));
    return address;
}

INLINE char *buffer_of(dnnb_buffer buffer, int64_t thread) {
    return buffer.base + thread * buffer.thread_stride;
}

INLINE int64_t type_bytes(dnnb_type type) {
    switch (type) {
    case DNNB_S8:
    case DNNB_U8:
        return 1;
    case DNNB_BF16:
    case DNNB_F16:
    case DNNB_S16:
        return 2;
    default:
        return 4;
    }
}

INLINE bool is_float_type(dnnb_type type) {
    return type == DNNB_F32 || type == DNNB_BF16 || type == DNNB_F16;
}

#endif
