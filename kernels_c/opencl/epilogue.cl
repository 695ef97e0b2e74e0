/* From a vector of sums to stored results. Every variant ends here. */
#include "postops.cl"
#include "window.cl"

/* `factors` has these rows, and `owed` one for each tap and one for all taps together. A row has
 * CHANNEL_ROW values, so a vector may be read from any channel. */
enum { SCALE_ROW, SHIFT_ROW, ZERO_POINT_ROW };

typedef struct {
    global uchar *dst;
    global const float *factors;
    global const int *owed;
    global const uchar *operands;
} ending;

#define CONV_PARAMETERS                                                                            \
    global const uchar *restrict src, global const uchar *restrict weights,                        \
        global uchar *restrict dst, global const float *restrict factors,                          \
        global const int *restrict owed, global const uchar *restrict operands
#define CONV_KERNEL kernel __attribute__((reqd_work_group_size(LOCAL_ITEMS, LOCAL_TILES, 1)))

/* A work-group has ITEMS by TILES shares of work. On a GPU each has a work-item. On a CPU one
 * work-item takes them all, since a runtime's own loops over work-items keep the sums in memory. */
enum { OWN_ITEMS = ITEMS / LOCAL_ITEMS, OWN_TILES = TILES / LOCAL_TILES };
#define FOR_OWN(i, count) _Pragma("unroll 1") for (uint i = 0; i < count; i++)
INLINE uint item_number(uint own) { return LOCAL_ITEMS == 1 ? own : get_local_id(0); }
INLINE uint tile_number(uint own) { return LOCAL_TILES == 1 ? own : get_local_id(1); }

/* What the source's zero point added. Padding is a true zero, so its taps added nothing. */
INLINE ints compensation(global const int *owed, pixel p) {
    ints total = LOAD_UNALIGNED(owed + (OFFSET)TAPS * CHANNEL_ROW);
    if (SKIPS_TAPS || !is_inside(source_of(p, 0)) || !is_inside(source_of(p, TAPS - 1)))
        for (int tap = 0; tap < TAPS; tap++)
            if (!is_inside(source_of(p, tap)))
                total -= LOAD_UNALIGNED(owed + (OFFSET)tap * CHANNEL_ROW);
    return total;
}

/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
INLINE ints saturated(floats x, float low, float high) {
    return VECTOR(as_int)(op_clip(x, low, high) + 0x1.8p23F);
}

INLINE ints bits_as(element_type type, floats x) {
    const VECTOR(uint) bits = VECTOR(as_uint)(x);
    switch (type) {
    case U8:
        return saturated(x, 0, UCHAR_MAX);
    case S8:
        return saturated(x, CHAR_MIN, CHAR_MAX);
    case S16:
        return saturated(x, SHRT_MIN, SHRT_MAX);
    case S32:
        return JOIN(VECTOR(convert_int), _sat_rte)(x);
    case BF16:
        return VECTOR(as_int)((x != x ? ~0U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
    default:
        return VECTOR(as_int)(bits);
    }
}

/* These two are for POST_OPS, which the host writes. */
#define OPERAND(start, described) load_floats(described, e.operands + start, p, channel, count)
#define OLD_VALUE(described) load_floats(described, e.dst, p, channel, count)

/* `within` is the vector's first channel, counted from that of its group. */
INLINE void finish(ending e, ints sums, pixel p, int group, int within) {
    if (!exists(p) || within >= OUTPUTS)
        return;
    const int channel = group * OUTPUTS + within;
    const int count = OUTPUTS % WIDTH == 0 || OUTPUTS - within > WIDTH ? WIDTH : OUTPUTS - within;
    const tensor layout = DST;
    if (HAS_SRC_ZERO_POINT)
        sums -= compensation(e.owed + channel, p);
    if (STORES_SUMS) {
        store_bits(layout, e.dst, p, channel, count, sums);
        return;
    }
    global const float *factors = e.factors + channel;
    floats x = CONVERT(float, sums);
    if (HAS_SCALE_OR_BIAS)
        x = x * LOAD_UNALIGNED(factors + SCALE_ROW * CHANNEL_ROW) +
            LOAD_UNALIGNED(factors + SHIFT_ROW * CHANNEL_ROW);
    POST_OPS;
    x *= INVERSE_DST_SCALE;
    if (HAS_DST_ZERO_POINT)
        x += LOAD_UNALIGNED(factors + ZERO_POINT_ROW * CHANNEL_ROW);
    store_bits(layout, e.dst, p, channel, count, bits_as(layout.type, x));
}
