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

typedef struct {
    int32_t low, high;
} byte_range;

/* Has `v` computed here and in a register. Without this the optimiser reorders and regroups the
 * sums of an unrolled tile, and runs out of registers. */
#if defined(DNNB_EMULATED)
#define PIN(v) __asm__ volatile("" : "+m"(v))
#elif defined(__x86_64__)
#define PIN(v) __asm__ volatile("" : "+v"(v))
#elif defined(__aarch64__)
#define PIN(v) __asm__ volatile("" : "+w"(v))
#else
#define PIN(v) __asm__ volatile("" : "+m"(v))
#endif

/* A loaded vector that has this many uses. gcc would load it again for each of two or three, and
 * with AVX-512 every unaligned load takes two lines of cache. Tuning for a named CPU stops that
 * too, but makes other loops slower. */
INLINE vi vi_shared_by(vi loaded, int uses) {
#if defined(__AVX512F__) && VEC_BYTES == 64
    if (uses == 2 || uses == 3)
        __asm__("" : "+v"(loaded));
#endif
    (void)uses;
    return loaded;
}

INLINE vf vf_shared_by(vf loaded, int uses) { return (vf)vi_shared_by((vi)loaded, uses); }

INLINE int32_t load_word(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

/* Wraps around, which signed addition may not. */
INLINE vi vi_add(vi a, vi b) { return (vi)((vu)a + (vu)b); }

#endif
