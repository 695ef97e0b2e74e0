/* AMX's eight tile registers, as 2 x 2 of sums, two of A and two of B. A register has up to 16 rows
 * of 64 bytes. The two rows of the 2 x 2, called slabs, each have a height of their own.
 *
 * The intrinsics take only literal numbers of registers, and gcc's do not say what memory they
 * touch. */
#ifndef DNNB_SIMD_AMX_H
#define DNNB_SIMD_AMX_H

#include "simd/simd.h"

enum { AMX_ROWS = 16, AMX_ROW_BYTES = 64, AMX_SLABS = 2, AMX_VECTORS = 2 };

#if defined(DNNB_ARITHMETIC_BF16)
#define AMX_DOT _tile_dpbf16ps
#elif defined(DNNB_SIGNED_SOURCE)
#define AMX_DOT _tile_dpbssd
#else
#define AMX_DOT _tile_dpbusd
#endif

/* The operand of ldtilecfg. */
typedef struct {
    _Alignas(CACHE_LINE) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} amx_config;

INLINE void amx_fence(const void *memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

/* The heights of the slabs, and the bytes that a step takes from each of their rows. */
typedef struct {
    int heights[AMX_SLABS], a_bytes;
} amx_shapes;

INLINE amx_config amx_config_of(amx_shapes shapes) {
    enum { FULL = AMX_ROW_BYTES };
    const uint8_t upper = (uint8_t)shapes.heights[0], lower = (uint8_t)shapes.heights[1];
    const uint8_t bytes = (uint8_t)shapes.a_bytes, words = bytes / sizeof(int32_t);
    return (amx_config){
        .palette = 1,
        .row_bytes = {FULL, FULL, FULL, FULL, bytes, bytes, FULL, FULL},
        .rows = {upper, upper, lower, lower, upper, lower, words, words},
    };
}

INLINE amx_shapes amx_read_shapes(amx_config *config) {
    _tile_storeconfig(config);
    amx_fence(config);
    return (amx_shapes){{config->rows[4], config->rows[5]}, config->row_bytes[4]};
}

/* This takes as long as 16 multiplications, and clears the registers. */
INLINE void amx_configure(amx_shapes shapes) {
    const amx_config config = amx_config_of(shapes);
    amx_fence(&config);
    _tile_loadconfig(&config);
}

/* Keeps the thread's shapes if they suit. Another library may have left its own, or none. */
INLINE void amx_claim(int a_bytes) {
    amx_config found;
    amx_shapes shapes = amx_read_shapes(&found);
    shapes.a_bytes = a_bytes;
    const amx_config own = amx_config_of(shapes);
    if (memcmp(&found, &own, sizeof own))
        amx_configure((amx_shapes){{AMX_ROWS, AMX_ROWS}, a_bytes});
}

INLINE void amx_clear(int slab, int vector) {
    if (slab && vector)
        _tile_zero(3);
    else if (slab)
        _tile_zero(2);
    else if (vector)
        _tile_zero(1);
    else
        _tile_zero(0);
}

/* Unless a factor `stays`, it is the first to leave L1. */
INLINE void amx_load_a(int slab, const char *from, int64_t stride, bool stays) {
    if (stays && slab)
        _tile_loadd(5, from, stride);
    else if (stays)
        _tile_loadd(4, from, stride);
    else if (slab)
        _tile_stream_loadd(5, from, stride);
    else
        _tile_stream_loadd(4, from, stride);
}

INLINE void amx_load_b(int vector, const char *from, int64_t stride, bool stays) {
    if (stays && vector)
        _tile_loadd(7, from, stride);
    else if (stays)
        _tile_loadd(6, from, stride);
    else if (vector)
        _tile_stream_loadd(7, from, stride);
    else
        _tile_stream_loadd(6, from, stride);
}

INLINE void amx_multiply(int slab, int vector) {
    if (slab && vector)
        AMX_DOT(3, 5, 7);
    else if (slab)
        AMX_DOT(2, 5, 6);
    else if (vector)
        AMX_DOT(1, 4, 7);
    else
        AMX_DOT(0, 4, 6);
}

/* Row r of the slab goes to to + (slab * AMX_ROWS + r) * stride. A fence must follow. */
INLINE void amx_store_one(int slab, int vector, char *to, int64_t stride) {
    amx_fence(to);
    to += slab * AMX_ROWS * stride + vector * AMX_ROW_BYTES;
    if (slab && vector)
        _tile_stored(3, to, stride);
    else if (slab)
        _tile_stored(2, to, stride);
    else if (vector)
        _tile_stored(1, to, stride);
    else
        _tile_stored(0, to, stride);
}

INLINE void amx_store(int slabs, int vectors, char *to, int64_t stride) {
    for (int i = 0; i < slabs * vectors; i++)
        amx_store_one(i / vectors, i % vectors, to, stride);
    amx_fence(to);
}

#endif
