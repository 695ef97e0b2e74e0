/* The SIMD layer: the header of the ISA being built, and what follows from it on every ISA.
 *
 * An ISA's header may also offer these, each announced by a macro:
 *   SIMD_HAS_DOT_8     vi_dot_8: adds to each lane the dot product of four data bytes and four
 *                      signed weights. Data are unsigned unless SIMD_DOT_8_IS_SIGNED.
 *   SIMD_HAS_DOT_BF16  vf_dot_bf16: likewise for two bf16 pairs; and vf_store_bf16, which rounds
 *                      to nearest even. For both, subnormals count as zero.
 *   SIMD_HAS_BF16_PAIRS  vf_store_bf16_pair, for two vectors in a row.
 *   SIMD_HAS_COUNT_BITS  vi_count_bits, or
 *   SIMD_HAS_LOOKUP    vb_load_table and vb_add_lookup. Every ISA has one of the two.
 *   SIMD_HAS_STORE_N   vi_store_n, which this file otherwise supplies. Likewise SIMD_HAS_PACK_8,
 *                      SIMD_HAS_ZIP_8, SIMD_HAS_LOAD_HALVES, SIMD_HAS_LOAD_BYTES,
 *                      SIMD_HAS_WHERE_GREATER, and SIMD_HAS_TRANSPOSE for vi_transpose.
 *   SIMD_HAS_MASKS     load_tail and store_tail, which convert.h otherwise supplies. It also says
 *                      that they, vi_load_n and vi_store_n cost no more than a whole vector,
 *                      and brings vi_store_bytes, for fewer than a vector's.
 *   SIMD_HAS_MERGING_LOAD  merge_halves, which loads into the middle of a tail.
 *   SIMD_HAS_F16       vf_load_f16 and vf_store_f16, which convert.h otherwise supplies.
 *
 * The x86 headers also have vi_dot_8_saturating, whose pairs of products saturate in 16 bits. It is
 * the fastest product of bytes without VNNI, and exact for weights of 7 bits. */
#ifndef DNNB_SIMD_H
#define DNNB_SIMD_H

#include DNNB_SIMD_HEADER

#ifndef SIMD_HAS_IN_PLACE
INLINE vf vf_fma_in_place(vf sum, vf a, vf b) { return vf_fma(a, b, sum); }
INLINE vi vi_dot_s16_in_place(vi sum, vi a, vi b) { return vi_dot_s16(sum, a, b); }
#ifdef SIMD_HAS_COUNT_BITS
INLINE vi vi_count_bits_in_place(vi sum, vi bits) { return vi_count_bits(sum, bits); }
#endif
#ifdef SIMD_HAS_LOOKUP
INLINE vi vb_add_lookup_in_place(vi sum, vi table, vi indices) {
    return vb_add_lookup(sum, table, indices);
}
#endif
#endif

INLINE vi vi_splat(int32_t value) { return (vi){0} + value; }

/* Subtracting zero keeps the sign of -0, so the compiler drops the operation. */
INLINE vf vf_splat(float value) { return value - (vf){0}; }

INLINE vi vi_load(const void *from) {
    vi v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vf vf_load(const void *from) {
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void vi_store(void *to, vi v) { memcpy(to, &v, sizeof v); }

INLINE void vf_store(void *to, vf v) { memcpy(to, &v, sizeof v); }

INLINE vi vi_broadcast(const void *from) { return vi_splat(load_word(from)); }

/* Two words, which take turns. */
INLINE vi vi_broadcast_pair(const void *from) {
    typedef int64_t pairs __attribute__((vector_size(VEC_BYTES)));
    int64_t pair;
    memcpy(&pair, from, sizeof pair);
    return (vi)((pairs){0} + pair);
}

INLINE vf vf_broadcast(const void *from) {
    float value;
    memcpy(&value, from, sizeof value);
    return vf_splat(value);
}

INLINE vi vi_select(vi mask, vi if_true, vi if_false) {
    return (mask & if_true) | (~mask & if_false);
}

INLINE vf vf_select(vi mask, vf if_true, vf if_false) {
    return (vf)vi_select(mask, (vi)if_true, (vi)if_false);
}

#ifndef SIMD_HAS_WHERE_GREATER
INLINE vi vi_where_greater(vf a, vf b, vi if_true, vi if_false) {
    return vi_select(a > b, if_true, if_false);
}
#endif

INLINE vf vf_from_int(vi v) { return __builtin_convertvector(v, vf); }

INLINE vf vf_abs(vf x) { return (vf)((vi)x & INT32_MAX); }

INLINE vf vf_with_sign_of(vf magnitude, vf sign) {
    return (vf)((vi)magnitude | ((vi)sign & INT32_MIN));
}

INLINE vf vf_clamp(vf x, vf low, vf high) { return vf_min(high, vf_max(low, x)); }

INLINE vi vi_lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi_load(numbers);
}

/* Lane l gets lane l ^ distance, which must be a constant. */
INLINE vi vi_exchange(vi v, int distance) {
#ifdef __clang__
    vi result;
    UNROLL
    for (int i = 0; i < LANES; i++)
        result[i] = v[(i ^ distance) % LANES];
    return result;
    /* Literals, since gcc takes a shuffle by loaded numbers for an arbitrary one. */
#elif VEC_BYTES == 16
    return __builtin_shuffle(v, (vi){0, 1, 2, 3} ^ distance);
#elif VEC_BYTES == 32
    return __builtin_shuffle(v, (vi){0, 1, 2, 3, 4, 5, 6, 7} ^ distance);
#else
    return __builtin_shuffle(v,
                             (vi){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} ^ distance);
#endif
}

/* Lane l gets lane indices[l] of the two vectors in a row. Only an index's low bits count. clang
 * has no builtin for it, and may move the lanes of plain C one by one. */
INLINE vi vi_pick(vi first, vi second, vi indices) {
#ifndef __clang__
    return __builtin_shuffle(first, second, indices);
#elif defined(DNNB_SIMD_AVX512_H)
    return (vi)_mm512_permutex2var_epi32((__m512i)first, (__m512i)indices, (__m512i)second);
#elif defined(DNNB_SIMD_AVX2_H)
    const vi low = (vi)_mm256_permutevar8x32_epi32((__m256i)first, (__m256i)indices);
    const vi high = (vi)_mm256_permutevar8x32_epi32((__m256i)second, (__m256i)indices);
    return vi_select((indices & LANES) == 0, low, high);
#else
    const vi lanes = indices & (LANES - 1);
    vi low, high;
    UNROLL
    for (int i = 0; i < LANES; i++) {
        low[i] = first[lanes[i]];
        high[i] = second[lanes[i]];
    }
    return vi_select((indices & LANES) == 0, low, high);
#endif
}

/* The inverse of vi_mask_bits. */
INLINE vi vi_mask_from_bits(uint32_t bits) {
    const vi lane_bit = vi_splat(1) << vi_lane_numbers();
    return (vi_splat((int32_t)bits) & lane_bit) == lane_bit;
}

INLINE float vf_sum(vf v) {
    typedef float four __attribute__((vector_size(16)));
    four sum = {v[0], v[1], v[2], v[3]};
    UNROLL
    for (int i = 4; i < LANES; i += 4)
        sum += (four){v[i], v[i + 1], v[i + 2], v[i + 3]};
    sum += (four){sum[2], sum[3], sum[0], sum[1]};
    return sum[0] + sum[1];
}

#ifndef SIMD_HAS_TRANSPOSE
INLINE void vi_transpose(vi rows[LANES]) {
    UNROLL
    for (int round = 1; round < LANES; round *= 2) {
        vi zipped[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = vi_zip_low(rows[i], rows[LANES / 2 + i]);
            zipped[2 * i + 1] = vi_zip_high(rows[i], rows[LANES / 2 + i]);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}
#endif

#ifndef SIMD_HAS_STORE_N
INLINE void vi_store_n(void *to, vi v, int64_t lanes) {
    UNROLL
    for (int i = 0; i < LANES; i++) {
        const int32_t word = v[i];
        if (i < lanes)
            memcpy((char *)to + 4 * i, &word, 4);
    }
}
#endif

#ifndef SIMD_HAS_LOAD_HALVES
/* As vi_load, but a half at a time, for halves that have just been stored. */
INLINE vi vi_load_halves(const char *from) { return vi_load(from); }
#endif

#ifndef SIMD_HAS_LOAD_BYTES
/* From one byte to `most`, which must be a constant, and zeros after them. */
INLINE vi vi_load_bytes(const void *from, int64_t most, int64_t bytes) {
    (void)most;
    vi v = {0};
    memcpy(&v, from, (size_t)bytes);
    return v;
}
#endif

#ifndef SIMD_HAS_PACK_8
/* Four vectors in a row as bytes of either sign, clamped to a range. */
INLINE vi vi_pack_8(const vi words[4], byte_range range) {
    const vi low = vi_splat(range.low), high = vi_splat(range.high);
    vi bytes;
    UNROLL
    for (int v = 0; v < 4; v++) {
        const vi raised = vi_select(words[v] < low, low, words[v]);
        vi_store_8((char *)&bytes + v * LANES, vi_select(raised > high, high, raised));
    }
    return bytes;
}
#endif

#ifndef SIMD_HAS_ZIP_8
/* Word i, counted through all four vectors, gets byte i of each. */
INLINE void vi_zip_8(vi words[4], vi first, vi second, vi third, vi fourth) {
    UNROLL
    for (int v = 0; v < 4; v++) {
        words[v] = vi_load_u8((const char *)&first + v * LANES) |
                   vi_load_u8((const char *)&second + v * LANES) << 8 |
                   vi_load_u8((const char *)&third + v * LANES) << 16 |
                   (vi)((vu)vi_load_u8((const char *)&fourth + v * LANES) << 24);
    }
}
#endif

/* A square of 32-bit values, whose rows begin at these byte offsets. */
INLINE void vi_load_transposed(vi columns[LANES], const char *base, const int64_t *rows) {
    UNROLL
    for (int i = 0; i < LANES; i++)
        columns[i] = vi_shared_by(vi_load(base + rows[i]), 2);
    vi_transpose(columns);
}

#endif
