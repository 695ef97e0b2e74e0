/* Tensors in any layout. Their descriptions are constants, so only the arithmetic is left. */
#include "vectors.cl"

typedef enum { F32, BF16, F16, S32, S16, S8, U8 } element_type;

/* `place` is an output pixel's number within its image. */
typedef struct {
    int n, d, h, w;
    OFFSET place;
} pixel;

/* Element strides between blocks of a dimension, and within one. A broadcast has both at 0. */
typedef struct {
    OFFSET block, outer, inner;
} dimension;

/* With `has_runs`, each whole vector of channels is adjacent in memory, and aligned. Pixels that
 * are evenly spaced are found by their place, which takes no division, and not by d, h and w. */
typedef struct {
    element_type type;
    int has_runs;
    dimension n, c, d, h, w;
    OFFSET place_stride;
} tensor;

INLINE OFFSET along(dimension dim, uint index) {
    return index / dim.block * dim.outer + index % dim.block * dim.inner;
}

INLINE OFFSET pixel_offset(tensor t, pixel p) {
    return along(t.n, p.n) + along(t.d, p.d) + along(t.h, p.h) + along(t.w, p.w) +
           p.place * t.place_stride;
}

INLINE float load_element(element_type type, global const uchar *data, OFFSET at) {
    switch (type) {
    case F32:
        return ((global const float *)data)[at];
    case BF16:
        return as_float((uint)((global const ushort *)data)[at] << 16);
    case F16:
        return vload_half(at, (global const half *)data);
    case S32:
        return ((global const int *)data)[at];
    case S16:
        return ((global const short *)data)[at];
    case S8:
        return (char)data[at];
    default:
        return data[at];
    }
}

/* `count` channels of an 8-bit tensor, from `channel` on. */
INLINE ints load_bytes(tensor t, global const uchar *data, pixel p, int channel, int count) {
    data += pixel_offset(t, p);
    if (t.has_runs && count == WIDTH) {
        data += along(t.c, channel);
        return t.type == S8 ? CONVERT(int, *(global const VECTOR(char) *)data)
                            : CONVERT(int, *(global const VECTOR(uchar) *)data);
    }
    int lanes[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
        const uchar byte = data[along(t.c, channel + (i < count ? i : 0))];
        lanes[i] = t.type == S8 ? (char)byte : byte;
    }
    return LOAD_UNALIGNED(lanes);
}

INLINE floats load_floats(tensor t, global const uchar *data, pixel p, int channel, int count) {
    if (t.type == S8 || t.type == U8)
        return CONVERT(float, load_bytes(t, data, p, channel, count));
    const OFFSET at = pixel_offset(t, p);
    if (t.type == F32 && t.has_runs && count == WIDTH)
        return *(global const floats *)((global const float *)data + at + along(t.c, channel));
    float lanes[WIDTH];
    for (int i = 0; i < WIDTH; i++)
        lanes[i] = load_element(t.type, data, at + along(t.c, channel + (i < count ? i : 0)));
    return LOAD_UNALIGNED(lanes);
}

/* Each lane holds an element in its low bits; for f16, the f32 value that is to be narrowed. */
INLINE void store_bits(tensor t, global uchar *data, pixel p, int channel, int count, ints bits) {
    const bool is_byte = t.type == S8 || t.type == U8, is_word = t.type == F32 || t.type == S32;
    const OFFSET start = pixel_offset(t, p);
    if (t.has_runs && count == WIDTH && (is_byte || is_word)) {
        const OFFSET at = start + along(t.c, channel);
        if (is_byte)
            *(global VECTOR(uchar) *)(data + at) = CONVERT(uchar, bits);
        else
            *(global ints *)((global int *)data + at) = bits;
        return;
    }
    int lanes[WIDTH];
    STORE_UNALIGNED(bits, lanes);
    /* On a GPU, an array with a varying index lies in slow private memory. */
    UNROLL_ON_GPU
    for (int i = 0; i < WIDTH; i++) {
        if (i >= count)
            continue;
        const OFFSET at = start + along(t.c, channel + i);
        if (is_byte)
            data[at] = (uchar)lanes[i];
        else if (is_word)
            ((global int *)data)[at] = lanes[i];
        else if (t.type == F16)
            vstore_half_rte(as_float(lanes[i]), at, (global half *)data);
        else
            ((global ushort *)data)[at] = (ushort)lanes[i];
    }
}
