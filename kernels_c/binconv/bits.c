#include "binconv/binconv_api.h"
#include "simd/convert.h"

enum { WORD_BITS = 32, TABLE_BYTES = 16 };

/* From 1 to 32 bits, with zeros above them. */
INLINE uint32_t read_bits(const uint32_t *words, uint64_t first, uint64_t count) {
    const uint64_t skipped = first % WORD_BITS;
    uint64_t bits = words[first / WORD_BITS];
    if (skipped + count > WORD_BITS)
        bits |= (uint64_t)words[first / WORD_BITS + 1] << WORD_BITS;
    return (uint32_t)((bits >> skipped) & ((UINT64_C(1) << count) - 1));
}

#ifdef SIMD_HAS_LOOKUP
/* Entry w of a nibble's table is the number of bits in which it differs from w. */
INLINE char *write_tables(char *to, uint32_t bits, int64_t nibbles) {
    enum { TABLES_PER_VECTOR = VEC_BYTES / TABLE_BYTES, LANES_PER_TABLE = TABLE_BYTES / 4 };
    static const uint8_t set_bits[] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};
    static const uint8_t entries[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vi lane = vi_lane_numbers(), zero = {0};
    /* In every 16 bytes, byte i holds nibble 2i and byte 4 + i holds nibble 2i + 1. */
    const vu word = (vu)vi_splat((int32_t)bits);
    const vi split = vi_select((lane & 1) == 0, (vi)word, (vi)(word >> 4)) & 0x0f0f0f0f;
    UNROLL
    for (int first = 0; first < WORD_BITS / 4; first += TABLES_PER_VECTOR) {
        const vi nibble = first + lane / LANES_PER_TABLE;
        const vi repeated = vb_add_lookup(zero, split, (nibble / 2 + nibble % 2 * 4) * 0x01010101);
        const vi tables =
            vb_add_lookup(zero, vb_load_table(set_bits), repeated ^ vb_load_table(entries));
        if (first < nibbles)
            store_narrowed(DNNB_S32, to + first * TABLE_BYTES, tables,
                           min_i64(LANES, (nibbles - first) * LANES_PER_TABLE));
    }
    return to + nibbles * TABLE_BYTES;
}
#endif

INLINE void pack_pixels(const bits_args *args, int64_t task, bool as_tables) {
    const int64_t first = task * args->pixels_per_task, channels = args->channels;
    const int64_t end = min_i64(first + args->pixels_per_task, args->pixels), groups = args->groups;
    for (int64_t pixel = first; pixel < end; pixel++) {
        const uint32_t *words = (const uint32_t *)(args->from + pixel * args->from_stride);
        char *to = args->to + pixel * args->to_stride;
        for (int64_t group = 0; group < groups; group++)
            for (int64_t done = 0; done < channels; done += WORD_BITS) {
                const int64_t count = min_i64(WORD_BITS, channels - done);
                const uint32_t bits =
                    read_bits(words, (uint64_t)(group * channels + done), (uint64_t)count);
                if (!as_tables)
                    to = (char *)memcpy(to, &bits, sizeof bits) + sizeof bits;
#ifdef SIMD_HAS_LOOKUP
                else if (count == WORD_BITS)
                    to = write_tables(to, bits, WORD_BITS / 4);
                else
                    to = write_tables(to, bits, (count + 3) / 4);
#endif
            }
    }
}

void bits_align(const void *args, int64_t task, int64_t thread) {
    (void)thread;
    pack_pixels(args, task, false);
}

#ifdef SIMD_HAS_LOOKUP
void bits_to_tables(const void *args, int64_t task, int64_t thread) {
    (void)thread;
    pack_pixels(args, task, true);
}
#endif

INLINE uint32_t signs_of(const char *values, int64_t count) {
    uint32_t bits = 0;
    for (int64_t done = 0; done < count; done += LANES) {
        const vi signs = load_widened(DNNB_S8, values + done, min_i64(LANES, count - done));
        bits |= vi_mask_bits(signs > 0) << done;
    }
    return bits;
}

void bits_pack(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const bits_args *args = raw;
    const int64_t first = task * args->pixels_per_task, channels = args->channels;
    const int64_t end = min_i64(first + args->pixels_per_task, args->pixels);
    for (int64_t pixel = first; pixel < end; pixel++) {
        const char *values = args->from + pixel * args->from_stride;
        uint32_t *words = (uint32_t *)(args->to + pixel * args->to_stride);
        int64_t done = 0;
        for (; done + WORD_BITS <= channels; done += WORD_BITS)
            *words++ = signs_of(values + done, WORD_BITS);
        if (done < channels)
            *words = signs_of(values + done, channels - done);
    }
}
