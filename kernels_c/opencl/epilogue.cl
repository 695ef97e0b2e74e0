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

/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
INLINE ints saturated(floats x, float low, float high) {
    return VECTOR(as_int)(op_clip(x, low, high) + 0x1.8p23F);
}

#if HAS_MMA
/* The assembler makes one instruction of each pair's rounding, clipping and packing. */
#define PACK_BYTES(type)                                                                           \
    "{ .reg .s32 a, b, c, d; cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2;"                        \
    "cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4; cvt.pack.sat." type ".s32.b32 %0, d, c, 0;"     \
    "cvt.pack.sat." type ".s32.b32 %0, b, a, %0; }"

INLINE ints saturated_bytes(floats x, bool is_signed) {
    uint word;
    if (is_signed)
        __asm__(PACK_BYTES("s8") : "=r"(word) : "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
    else
        __asm__(PACK_BYTES("u8") : "=r"(word) : "f"(x.x), "f"(x.y), "f"(x.z), "f"(x.w));
    return CONVERT(int, as_uchar4(word));
}
#else
INLINE ints saturated_bytes(floats x, bool is_signed) {
    return is_signed ? saturated(x, CHAR_MIN, CHAR_MAX) : saturated(x, 0, UCHAR_MAX);
}
#endif

INLINE ints bits_as(element_type type, floats x) {
    const VECTOR(uint) bits = VECTOR(as_uint)(x);
    switch (type) {
    case U8:
    case S8:
        return saturated_bytes(x, type == S8);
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

/* These are for POST_OPS, which the host writes. */
#define READ(described, data)                                                                      \
    load_floats(described, data, p, c.first, OUTPUTS % WIDTH == 0 ? WIDTH : c.count)
#define OPERAND(start, described) READ(described, e.operands + start)
#define OLD_VALUE(described) READ(described, e.dst)

/* What all pixels share of a vector of channels. `count` of them exist, which may be none.
 * With the zeros of a blocked layout's padding, `stored` are written. */
typedef struct {
    int first, count, stored;
    floats scale, shift, zero_point;
    ints owed;
} channels;

#if GROUPS == 1 || OUTPUTS % WIDTH == 0
#define LOAD_ROW(type, from) (*(global const type *)(from))
#else
#define LOAD_ROW(type, from) LOAD_UNALIGNED(from)
#endif

INLINE int lanes_below(int end, int first) {
    return first >= end ? 0 : end % WIDTH == 0 || end - first > WIDTH ? WIDTH : end - first;
}

/* `within` is the vector's first channel, counted from that of its group. */
INLINE channels channels_at(ending e, int group, int within) {
    channels c = {
        .first = group * OUTPUTS + within,
        .count = lanes_below(OUTPUTS, within),
        .stored = lanes_below(STORED_OUTPUTS, within),
    };
    const int read = c.count ? c.first : 0;
    if (HAS_SCALE_OR_BIAS) {
        c.scale = LOAD_ROW(floats, e.factors + SCALE_ROW * CHANNEL_ROW + read);
        c.shift = LOAD_ROW(floats, e.factors + SHIFT_ROW * CHANNEL_ROW + read);
    }
    if (HAS_DST_ZERO_POINT)
        c.zero_point = LOAD_ROW(floats, e.factors + ZERO_POINT_ROW * CHANNEL_ROW + read);
    if (HAS_SRC_ZERO_POINT)
        c.owed = LOAD_ROW(ints, e.owed + (OFFSET)TAPS * CHANNEL_ROW + read);
    return c;
}

/* What the source's zero point added. Padding is a true zero, so its taps added nothing. */
INLINE ints compensation(ending e, channels c, pixel p) {
    ints total = c.owed;
    if (SKIPS_TAPS || !is_inside(source_of(p, 0)) || !is_inside(source_of(p, TAPS - 1)))
        for (int tap = 0; tap < TAPS; tap++)
            if (!is_inside(source_of(p, tap)))
                total -= LOAD_ROW(ints, e.owed + (OFFSET)tap * CHANNEL_ROW + c.first);
    return total;
}

INLINE ints result_bits(ending e, ints sums, pixel p, channels c) {
    const tensor layout = DST;
    if (HAS_SRC_ZERO_POINT)
        sums -= compensation(e, c, p);
    if (STORES_SUMS)
        return sums;
    floats x = CONVERT(float, sums);
    if (HAS_SCALE_OR_BIAS)
        x = x * c.scale + c.shift;
    POST_OPS;
    x *= INVERSE_DST_SCALE;
    if (HAS_DST_ZERO_POINT)
        x += c.zero_point;
    return bits_as(layout.type, x);
}

INLINE void finish(ending e, ints sums, pixel p, channels c) {
    if (!exists(p) || !c.stored)
        return;
    const tensor layout = DST;
    ints bits = 0;
    if (STORED_OUTPUTS == OUTPUTS || c.count)
        bits = result_bits(e, sums, p, c);
#if STORED_OUTPUTS > OUTPUTS && OUTPUTS % WIDTH != 0
    bits = LANE_NUMBERS < c.count ? bits : (ints)0;
#endif
    store_bits(layout, e.dst, p, c.first, STORED_OUTPUTS % WIDTH == 0 ? WIDTH : c.stored, bits);
}
