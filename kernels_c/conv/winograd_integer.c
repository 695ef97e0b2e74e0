/* Winograd's transforms for bytes, without any rounding. DNNB_SOURCE is the source's type.
 *
 * F(4, 3) has the points 0, 1, -1, 2, -1/2 and infinity, and F(2, 3) the first three and infinity.
 * With fractions cleared, transformed sources and weights fit 16 bits, and each axis multiplies the
 * sum by 30 or by 2, modulo 2^32. The odd factor has an inverse, and each factor 2 costs a bit, so
 * any sum below 2^29 comes back whole. The points of the float F(4, 3) would cost three bits an
 * axis. Unsigned types stand for signed values that may wrap. */
#include "conv/winograd_points.h"

typedef vh operand;
typedef vu total;
enum { OPERAND_LANES = 2 * LANES, BITS_LOST = (DOWN > 1) + (ACROSS > 1) };
static const uint32_t INVERSE_OF_15 = 0xeeeeeeef;

INLINE operand load_source(const char *from, int64_t lanes) {
    char tail[OPERAND_LANES];
    if (lanes < OPERAND_LANES) {
        load_tail(tail, from, lanes);
        from = tail;
    }
    return DNNB_SOURCE == DNNB_U8 ? vh_load_u8(from) : vh_load_s8(from);
}

/* One axis of the input transform. */
INLINE void spread(int n, vh d[MOST_POINTS]) {
    if (n == 4) {
        const vh first = d[2] - d[0], sum = d[2] + d[1];
        d[3] -= d[1];
        d[2] -= d[1];
        d[1] = sum;
        d[0] = first;
    } else if (n == 6) {
        const vh odd = d[3] - d[1], even = d[4] - d[2];
        const vh common = 2 * even - 3 * d[3], differing = 2 * odd - 3 * d[2];
        d[0] = 2 * (d[0] - d[2] + even) - 3 * odd;
        d[5] = 2 * (d[5] - d[3] - odd) - 3 * even;
        d[1] = common + differing;
        d[2] = common - differing;
        d[3] = odd + 2 * even;
        d[4] = even - 2 * odd;
    }
}

/* One axis of the output transform. The results replace the first `count`. */
INLINE void gather(int n, int count, vu m[MOST_POINTS]) {
    if (n == 1)
        return;
    const vu even = m[1] + m[2], odd = m[1] - m[2];
    if (count == 2) {
        m[0] += even;
        m[1] = odd + m[3];
        return;
    }
    m[0] = m[0] + even + m[3] + 8 * m[4];
    m[1] = odd + 2 * m[3] - 4 * m[4];
    m[2] = even + 4 * m[3] + 2 * m[4];
    m[3] = odd + 8 * m[3] - m[4] + m[5];
}

INLINE vi whole_sum(vu gathered, const char *initial) {
    const uint32_t inverse = (DOWN == 6 ? INVERSE_OF_15 : 1) * (ACROSS == 6 ? INVERSE_OF_15 : 1);
    return vi_add((vi)(gathered * inverse) >> BITS_LOST, vi_load(initial));
}

#include "conv/winograd_stages.h"
