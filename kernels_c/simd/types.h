/* Vector types, VEC_BYTES wide. Arithmetic, logic and comparison use the compiler's operators. */
#ifndef DNNB_SIMD_TYPES_H
#define DNNB_SIMD_TYPES_H

#include "ukernel/base.h"

typedef float vf __attribute__((vector_size(VEC_BYTES)));
typedef int32_t vi __attribute__((vector_size(VEC_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VEC_BYTES)));
typedef uint16_t vh __attribute__((vector_size(VEC_BYTES)));
typedef uint8_t vb __attribute__((vector_size(VEC_BYTES)));

enum { LANES = VEC_BYTES / 4 };

/* Hides a running sum from the optimiser, which otherwise regroups integer additions across an
 * unrolled loop and runs out of registers. */
INLINE vi vi_pin(vi v) {
#if defined(__x86_64__) && !defined(DNNB_EMULATED)
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* Wraps around, which signed addition may not. */
INLINE vi vi_add(vi a, vi b) { return (vi)((vu)a + (vu)b); }

#endif
