/* Every operation of the SIMD layer behind one function of memory, so that two builds of this file
 * can be compared. ENTRY names the function. */
#include "simd_ops.h"
#include "simd/convert.h"

static void run_floats(int op, const vf a, const vf b, const vf c, char *out) {
    switch (op) {
    case FMA:
        vf_store(out, vf_fma(a, b, c) + vf_fma_in_place(c, a, b));
        break;
    case MAX:
        vf_store(out, vf_max(vf_splat(-1.5F), a));
        break;
    case MIN:
        vf_store(out, vf_min(vf_splat(2.5F), a));
        break;
    case SQRT:
        vf_store(out, vf_sqrt(a));
        break;
    case ROUND:
        vi_store(out, vi_round(a));
        break;
    default:
        vf_store(out, vf_splat(vf_sum(a)));
    }
}

/* The ISA's own dot products, or what simd.h says of them. */
static vi dot_8(vi sum, vi data, vi weights) {
#ifdef SIMD_HAS_DOT_8
    return vi_dot_8(sum, data, weights);
#else
    for (int i = 0; i < VEC_BYTES; i++) {
        const uint8_t byte = ((vb)data)[i];
        const int value = DOT_8_IS_SIGNED ? (int8_t)byte : byte;
        sum[i / 4] = (int32_t)((uint32_t)sum[i / 4] + (uint32_t)(value * (int8_t)((vb)weights)[i]));
    }
    return sum;
#endif
}

static vf dot_bf16(vf sum, vi a, vi b) {
#ifdef SIMD_HAS_DOT_BF16
    return vf_dot_bf16(sum, a, b);
#else
    const vi high = vi_splat(-65536);
    return sum + (vf)(a & high) * (vf)(b & high) + (vf)((vu)a << 16) * (vf)((vu)b << 16);
#endif
}

static vi count_bits(vi sum, vi bits) {
#ifdef SIMD_HAS_COUNT_BITS
    return vi_count_bits_in_place(sum, bits);
#else
    for (int i = 0; i < LANES; i++)
        sum[i] = (int32_t)((uint32_t)sum[i] + (uint32_t)__builtin_popcount((uint32_t)bits[i]));
    return sum;
#endif
}

/* Looks up twice, in a table of the first 16 bytes of `entries`. */
static vi add_lookup(vi sum, vi entries, vi indices) {
#ifdef SIMD_HAS_LOOKUP
    const vi table = vb_load_table(&entries);
    return vb_add_lookup_in_place(vb_add_lookup(sum, table, indices), table, indices);
#else
    vb bytes = (vb)sum;
    for (int i = 0; i < VEC_BYTES; i++)
        bytes[i] += 2 * ((vb)entries)[((vb)indices)[i]];
    return (vi)bytes;
#endif
}

static void run_integers(int op, const vi a, const vi b, const vi c, char *out) {
    vi square[LANES];
    switch (op) {
    case DOT_S16:
        vi_store(out, vi_dot_s16_in_place(vi_dot_s16(c, a, b), a, b));
        break;
    case DOT_8:
        vi_store(out, dot_8(c, a, b));
        break;
    case DOT_BF16:
        vf_store(out, dot_bf16((vf)c, a, b));
        break;
    case COUNT_BITS:
        vi_store(out, count_bits(c, a));
        break;
    case LOOKUP:
        vi_store(out, add_lookup(c, a, b & 0x0f0f0f0f));
        break;
    case ZIP_LOW:
        vi_store(out, vi_zip_low(a, b));
        break;
    case ZIP_HIGH:
        vi_store(out, vi_zip_high(a, b));
        break;
    case MASK_BITS:
        vi_store(out, vi_splat((int32_t)vi_mask_bits(a < b)) ^ vi_mask_from_bits((uint32_t)c[0]));
        break;
    case PACK_8: {
        const byte_range ranges[] = {{0, 255}, {-128, 127}, {3, 9}, {-100, 0}};
        const vi words[] = {a, b >> 14, c >> 22, a >> 24};
        vi_store(out, vi_pack_8(words, ranges[(uint32_t)b[0] % 4]));
        break;
    }
    case ZIP_8:
        vi_zip_8(square, a, b, c, a);
        vi_store(out, square[(uint32_t)c[0] % 4]);
        break;
    case EXCHANGE:
        vi_store(out, vi_exchange(a, 1) ^ vi_exchange(b, 2) ^ vi_exchange(c, LANES - 1));
        break;
    case LOAD_HALVES:
        vi_store(out, vi_load_halves((const char *)&a));
        break;
    case STREAM:
        vi_stream(out, a);
        stream_fence();
        break;
    default:
        for (int i = 0; i < LANES; i++)
            square[i] = vi_add(a, vi_splat(i));
        vi_transpose(square);
        vi_store(out, square[(uint32_t)c[0] % LANES]);
    }
}

void ENTRY(int op, dnnb_type type, int lanes, const char *in, char *out) {
    if (op == LOAD)
        vi_store(out, load_widened(type, in, lanes));
    else if (op == STORE)
        store_narrowed(type, out, vi_load(in), lanes);
    else if (op == STORE_SATURATED)
        vf_store_as(type, out, vf_load(in), lanes);
    else if (op == WIDEN_BYTES)
        vi_store(out, (vi)(type == DNNB_S8 ? vh_load_s8(in) : vh_load_u8(in)));
    else if (op <= SUM)
        run_floats(op, vf_load(in), vf_load(in + VEC_BYTES), vf_load(in + 2 * VEC_BYTES), out);
    else
        run_integers(op, vi_load(in), vi_load(in + VEC_BYTES), vi_load(in + 2 * VEC_BYTES), out);
}
