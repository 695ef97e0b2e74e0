/* What follows from a format of weights, which these macros describe:
 *
 *   DNNB_BITS        of a code
 *   DNNB_HAS_TABLE   whether a code is the index of a signed byte
 *   DNNB_REACH       the codes stand for integers from -DNNB_REACH on, or with 0 for themselves
 *   DNNB_GROUP       the values that share a scale, if they are fewer than a block
 *   DNNB_SUPERBLOCK  the values that share a float scale
 *   DNNB_SCALES      the type of that scale
 *   DNNB_SUBSCALES   whether each group has a byte that multiplies it
 *   DNNB_OFFSETS     one of the kinds below */
#ifndef DNNB_BLOCKS_H
#define DNNB_BLOCKS_H

#include "matmul/blocks_api.h"
#include "simd/bytes.h"

enum { NO_OFFSETS, FLOAT_OFFSETS, OFFSETS_WITH_BYTES, ZERO_POINTS };

#ifdef SIMD_HAS_DOT_8
enum { HAS_DOT = true };
#else
enum { HAS_DOT = false };
#endif
#if defined(SIMD_DOT_8_IS_SIGNED) || !defined(SIMD_HAS_DOT_8)
enum { TAKES_SIGNED_CODES = true };
#else
enum { TAKES_SIGNED_CODES = false };
#endif

enum {
    STEP_VALUES = 4,
    GROUPS = BLOCK_VALUES / DNNB_GROUP,
    GROUP_STEPS = DNNB_GROUP / STEP_VALUES,
    /* Whole signed bytes are multiplied as they are, where the ISA can. */
    IS_SIGNED = DNNB_REACH > INT8_MAX &&TAKES_SIGNED_CODES,
    /* By how much the codes that are multiplied are too large. */
    BIAS = IS_SIGNED ? 0 : DNNB_REACH,
};

#endif
