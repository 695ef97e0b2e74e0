/* Holds one ISA's operations against the portable ones: for every type and tail length, with each
 * input and output ending at a page that faults. BYTES is the width of a vector. */
#define _DEFAULT_SOURCE
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simd_ops.h"
#include "ukernel/base.h"

enum { WORDS = BYTES / 4, TRIALS = 200 };

static char *guarded_end(void) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *start = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, page, PROT_NONE))
        abort();
    return start + page;
}

static uint32_t random_bits(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 32);
}

/* Halves, so that ties occur, and small enough that a fused multiply-add changes nothing. */
static float random_half(int limit) {
    return (float)((int)(random_bits() % (2U * limit)) - limit) / 2;
}

static uint32_t random_word(int op, dnnb_type type, bool is_factor) {
    static const float edges[] = {INFINITY, -INFINITY, 65504, 65520, 6e-8F,
                                  3e-8F,    1e-40F,    3e9F,  -3e9F};
    static const uint32_t extremes[] = {0x80008000, 0x7fff7fff, 0x80808080, 0xffffffff};
    const bool takes_edges = op == MAX || op == MIN || op == SQRT || op == STORE_SATURATED;
    float value = random_half(op == ROUND ? 1 << (1 + random_bits() % 29) : 600);
    if (takes_edges && random_bits() % 4 == 0)
        value = edges[random_bits() % (sizeof edges / sizeof *edges)];
    if (takes_edges && is_float_type(type) && random_bits() % 16 == 0)
        value = NAN;
    if (op == DOT_BF16)
        value = random_half(100);
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    if (op == DOT_BF16)
        return is_factor ? word | (random_bits() % 2 ? 0x4000 : 0xc040) : word;
    if (takes_edges || (op >= FMA && op <= SUM))
        return word;
    return random_bits() % 4 ? random_bits() : extremes[random_bits() % 4];
}

/* Which NaN comes out is left open. */
static void merge_nans(char *values, dnnb_type type, int64_t bytes) {
    const uint32_t infinity = type == DNNB_F32 ? 0x7f800000 : type == DNNB_F16 ? 0x7c00 : 0x7f80;
    const size_t size = (size_t)type_bytes(type);
    for (char *at = values; is_float_type(type) && at < values + bytes; at += size) {
        uint32_t bits = 0;
        memcpy(&bits, at, size);
        if ((bits & (size == 4 ? 0x7fffffff : 0x7fff)) > infinity)
            memset(at, 0xff, size);
    }
}

static bool agrees(int op, dnnb_type type, int lanes, char *const ends[3]) {
    const bool stores = op == STORE || op == STORE_SATURATED;
    const int64_t tail = lanes * type_bytes(type), out_bytes = stores ? tail : BYTES;
    const int64_t in_bytes = op == LOAD          ? tail
                             : op == WIDEN_BYTES ? BYTES / 2
                             : stores            ? BYTES
                                                 : 3 * BYTES;
    const bool gives_floats =
        (op == LOAD && is_float_type(type)) || op == MAX || op == MIN || op == SQRT;
    for (int trial = 0; trial < TRIALS; trial++) {
        uint32_t words[3 * WORDS];
        for (int i = 0; i < 3 * WORDS; i++)
            words[i] = random_word(op, type, i < 2 * WORDS);
        const char *in = memcpy(ends[0] - in_bytes, words, (size_t)in_bytes);
        for (int side = 1; side <= 2; side++) {
            char *out = ends[side] - out_bytes;
            memset(ends[side] - 2 * BYTES, 0x5a, 2 * BYTES);
            (side == 1 ? run_isa : run_portable)(op, type, lanes, in, out);
            merge_nans(out, stores ? type : gives_floats ? DNNB_F32 : DNNB_S32, out_bytes);
        }
        if (memcmp(ends[1] - 2 * BYTES, ends[2] - 2 * BYTES, 2 * BYTES))
            return false;
    }
    return true;
}

int main(void) {
    char *const ends[3] = {guarded_end(), guarded_end(), guarded_end()};
    int failures = 0;
    for (int op = 0; op < OPERATIONS; op++)
        for (dnnb_type type = DNNB_F32; type <= (op <= WIDEN_BYTES ? DNNB_U8 : DNNB_F32); type++)
            for (int lanes = op <= STORE_SATURATED ? 1 : WORDS; lanes <= WORDS; lanes++)
                if (!agrees(op, type, lanes, ends)) {
                    printf("operation %d of simd_ops.h differs: type %d, %d lanes\n", op, type,
                           lanes);
                    failures++;
                }
    return failures > 0;
}
