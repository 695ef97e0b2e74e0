/* For tests only: the AMX instructions that the kernels use, after the pseudo-code of Intel's
 * manual. It traps where the hardware would fault. It proves the indexing, and not the speed. */
#ifndef DNNB_TEST_AMX_SHIM_H
#define DNNB_TEST_AMX_SHIM_H

#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC push_options
#pragma GCC optimize("O2")

typedef struct {
    struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config;
    uint8_t tiles[8][16][64];
} shim_unit;

/* A thread has one unit, whichever library uses it. The loader gives all the same unique symbol. */
struct {
    pthread_once_t once;
    pthread_key_t key;
} shim_shared = {PTHREAD_ONCE_INIT, 0};
__asm__(".pushsection .text\n.type shim_shared, %gnu_unique_object\n.popsection");

static inline void shim_make_key(void) { pthread_key_create(&shim_shared.key, free); }

static inline shim_unit *shim_own(void) {
    pthread_once(&shim_shared.once, shim_make_key);
    if (!pthread_getspecific(shim_shared.key))
        pthread_setspecific(shim_shared.key, calloc(1, sizeof(shim_unit)));
    return pthread_getspecific(shim_shared.key);
}

static inline void shim_require(int condition) {
    if (!condition)
        __builtin_trap();
}

static inline shim_unit *shim_with_tile(int tile) {
    shim_unit *unit = shim_own();
    shim_require(unit->config.palette == 1 && unit->config.rows[tile] > 0);
    shim_require(unit->config.row_bytes[tile] % 4 == 0);
    return unit;
}

static inline void _tile_loadconfig(const void *from) {
    shim_unit *unit = shim_own();
    memset(unit, 0, sizeof *unit);
    memcpy(&unit->config, from, sizeof unit->config);
    shim_require(unit->config.palette == 1);
    for (int i = 0; i < 14; i++)
        shim_require(unit->config.reserved[i] == 0);
    for (int i = 0; i < 16; i++) {
        const int rows = unit->config.rows[i], bytes = unit->config.row_bytes[i];
        shim_require(!rows == !bytes && rows <= (i < 8 ? 16 : 0) && bytes <= 64);
    }
}

static inline void _tile_storeconfig(void *to) { memcpy(to, &shim_own()->config, 64); }

static inline void _tile_zero(int tile) { memset(shim_with_tile(tile)->tiles[tile], 0, 16 * 64); }

static inline void _tile_loadd(int tile, const void *from, int64_t stride) {
    shim_unit *unit = shim_with_tile(tile);
    _tile_zero(tile);
    for (int row = 0; row < unit->config.rows[tile]; row++)
        memcpy(unit->tiles[tile][row], (const char *)from + row * stride,
               unit->config.row_bytes[tile]);
}
#define _tile_stream_loadd _tile_loadd

static inline void _tile_stored(int tile, void *to, int64_t stride) {
    shim_unit *unit = shim_with_tile(tile);
    for (int row = 0; row < unit->config.rows[tile]; row++)
        memcpy((char *)to + row * stride, unit->tiles[tile][row], unit->config.row_bytes[tile]);
}

static inline shim_unit *shim_with_product(int c, int a, int b) {
    shim_unit *unit = (shim_with_tile(a), shim_with_tile(b), shim_with_tile(c));
    shim_require(c != a && c != b && a != b && unit->config.rows[c] == unit->config.rows[a]);
    shim_require(unit->config.row_bytes[a] == 4 * unit->config.rows[b]);
    shim_require(unit->config.row_bytes[c] == unit->config.row_bytes[b]);
    return unit;
}

static inline void shim_dot_bytes(int c, int a, int b, int is_signed) {
    shim_unit *unit = shim_with_product(c, a, b);
    for (int m = 0; m < unit->config.rows[c]; m++) {
        uint32_t sums[16];
        memcpy(sums, unit->tiles[c][m], sizeof sums);
        for (int k = 0; k < unit->config.row_bytes[a]; k++) {
            const int left = is_signed ? (int8_t)unit->tiles[a][m][k] : unit->tiles[a][m][k];
            for (int n = 0; n < 16; n++)
                sums[n] += (uint32_t)(left * (int8_t)unit->tiles[b][k / 4][4 * n + k % 4]);
        }
        memcpy(unit->tiles[c][m], sums, sizeof sums);
    }
}
#define _tile_dpbusd(c, a, b) shim_dot_bytes(c, a, b, 0)
#define _tile_dpbssd(c, a, b) shim_dot_bytes(c, a, b, 1)

static inline float shim_flushed(float x) { return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x; }

static inline float shim_bf16(const uint8_t *row, int index) {
    const uint32_t bits = (uint32_t)row[2 * index] << 16 | (uint32_t)row[2 * index + 1] << 24;
    float value;
    memcpy(&value, &bits, sizeof value);
    return shim_flushed(value);
}

/* The even and the odd elements have sums of their own, which are added at the end. A product of
 * two bf16 is exact in double. */
static inline void _tile_dpbf16ps(int c, int a, int b) {
    shim_unit *unit = shim_with_product(c, a, b);
    for (int m = 0; m < unit->config.rows[c]; m++) {
        float sums[16], halves[32] = {0};
        memcpy(sums, unit->tiles[c][m], sizeof sums);
        for (int k = 0; k < unit->config.row_bytes[a] / 2; k++) {
            const double left = shim_bf16(unit->tiles[a][m], k);
            for (int i = k % 2; i < 32; i += 2)
                halves[i] =
                    shim_flushed((float)(halves[i] + left * shim_bf16(unit->tiles[b][k / 2], i)));
        }
        for (int n = 0; n < 16; n++)
            sums[n] = shim_flushed(sums[n] + shim_flushed(halves[2 * n] + halves[2 * n + 1]));
        memcpy(unit->tiles[c][m], sums, sizeof sums);
    }
}

#pragma GCC pop_options

#endif
