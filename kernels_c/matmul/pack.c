/* Packs a block of weights of type DNNB_WEIGHTS into words of DNNB_PACKED, for any microkernel.
 * Its columns take turns DNNB_GROUP_WORDS at a time. With DNNB_TRANSPOSES, k is adjacent. */
#include "matmul/matmul_api.h"
#include "simd/narrow.h"

enum { WORD_BYTES = 4 };

INLINE int per_word(void) { return WORD_BYTES / (int)type_bytes(DNNB_PACKED); }

/* A copy of what the loops read, which their stores cannot then change. */
typedef struct {
    matmul_weights weights;
    matmul_block block;
} packer;

/* Those of one vector of columns, for the group of k that `end` ends. */
typedef struct {
    vf scale, zero;
    int64_t end;
} parameters;

INLINE parameters parameters_at(const packer *p, int64_t k, int64_t column) {
    const int64_t group = k / p->weights.group;
    const int64_t at = p->block.parameters + group * p->weights.group_stride + column;
    return (parameters){
        .scale = p->weights.scales ? vf_load(p->weights.scales + at) : vf_splat(1),
        .zero = p->weights.zeros ? vf_load(p->weights.zeros + at) : vf_splat(0),
        .end = (group + 1) * p->weights.group,
    };
}

/* From what load_any gives to the bits of the packed type, in the low part of each lane. */
INLINE vi packed_bits(vi loaded, const parameters *by) {
    if (!is_float_type(DNNB_PACKED))
        return by ? loaded - vi_round(by->zero) : loaded;
    vf value = is_integer_type(DNNB_WEIGHTS) ? vf_from_int(loaded) : (vf)loaded;
    if (by)
        value = (is_integer_type(DNNB_WEIGHTS) ? value - by->zero : value) * by->scale;
    if (DNNB_PACKED == DNNB_F32)
        return (vi)value;
    const bool fits = !by && DNNB_WEIGHTS != DNNB_F32 && DNNB_WEIGHTS != DNNB_F16;
    return fits ? (vi)((vu)value >> 16) : bf16_bits(value);
}

INLINE vi with_part(vi word, vi bits, int part) {
    const int size = 32 / per_word();
    const vu kept = part == per_word() - 1 ? (vu)bits : (vu)bits & ((1U << size % 32) - 1);
    return word | (vi)(kept << part * size);
}

/* `number` counts words from the block's first. */
INLINE void store_words(const packer *p, int64_t number, int64_t column, vi words) {
    const int64_t width = p->block.width, group = DNNB_GROUP_WORDS;
    if (group == 1) {
        vi_store(p->block.packed + (number * width + column) * WORD_BYTES, words);
        return;
    }
    int32_t *to = (int32_t *)p->block.packed + (number / group * width + column) * group;
    for (int lane = 0; lane < LANES; lane++)
        to[lane * group + number % group] = words[lane];
}

INLINE const char *element(const packer *p, int64_t k, int64_t column) {
    const int64_t number = p->block.b + k * p->weights.k_stride + column * p->weights.n_stride;
    return p->weights.data + byte_offset(DNNB_WEIGHTS, number);
}

/* The words at k of one vector of columns, which may reach past the last row or column. */
INLINE vi edge_words(const packer *p, int64_t k, int64_t column) {
    const int64_t lanes = min_i64(LANES, p->block.columns - column);
    vi words = {0};
    for (int part = 0; part < per_word() && k + part < p->block.end && lanes > 0; part++) {
        const parameters by = parameters_at(p, k + part, column);
        const vi loaded = load_any(DNNB_WEIGHTS, element(p, k + part, column), lanes);
        words = with_part(words, packed_bits(loaded, DNNB_HAS_PARAMETERS ? &by : NULL), part);
    }
    return words;
}

/* Whether nothing changes but the order. */
INLINE bool moves_words(void) { return DNNB_WEIGHTS == DNNB_PACKED && !DNNB_HAS_PARAMETERS; }

/* Whether a vector of bytes from each of a word's rows can make this many vectors of words. */
INLINE bool zips(int vectors) {
    return moves_words() && per_word() == WORD_BYTES && (HAS_MASKS || vectors == WORD_BYTES);
}

INLINE void zip_rows(const packer *p, const char *from, int64_t row_bytes, int64_t number,
                     int64_t column, int vectors, int64_t bytes) {
    vi rows[WORD_BYTES], words[WORD_BYTES];
    UNROLL
    for (int i = 0; i < WORD_BYTES; i++) {
        __builtin_prefetch(from + i * row_bytes + p->weights.ahead, 0, 2);
        rows[i] = bytes == VEC_BYTES ? vi_load(from + i * row_bytes)
                                     : vi_load_bytes(from + i * row_bytes, vectors * LANES, bytes);
    }
    vi_zip_8(words, rows[0], rows[1], rows[2], rows[3]);
    UNROLL
    for (int v = 0; v < WORD_BYTES; v++)
        if (v < vectors)
            store_words(p, number, column + v * LANES, words[v]);
}

/* Whole words from `first` to `end`, all within one group, of `vectors` vectors from `column` on.
 */
INLINE void pack_rows(const packer *p, int64_t first, int64_t end, int64_t column, int vectors,
                      int64_t lanes) {
    parameters by[BRGEMM_MOST_VECTORS];
    UNROLL
    for (int v = 0; v < BRGEMM_MOST_VECTORS; v++)
        if (v < vectors && DNNB_HAS_PARAMETERS)
            by[v] = parameters_at(p, first, column + v * LANES);
    const int64_t row_bytes = byte_offset(DNNB_WEIGHTS, p->weights.k_stride);
    const int64_t vector_bytes = byte_offset(DNNB_WEIGHTS, LANES);
    const char *from = element(p, first, column);
    int64_t number = (first - p->block.first) / per_word();
    for (int64_t k = first; k < end; k += per_word(), from += per_word() * row_bytes, number++) {
        if (zips(vectors)) {
            zip_rows(p, from, row_bytes, number, column, vectors, (vectors - 1) * LANES + lanes);
            continue;
        }
        UNROLL
        for (int v = 0; v < BRGEMM_MOST_VECTORS; v++) {
            if (v >= vectors)
                continue;
            vi words = {0};
            UNROLL
            for (int part = 0; part < WORD_BYTES; part++) {
                if (part >= per_word())
                    continue;
                const char *at = from + part * row_bytes + v * vector_bytes;
                if (v * vector_bytes % CACHE_LINE == 0)
                    __builtin_prefetch(at + p->weights.ahead, 0, 2);
                const vi loaded = load_any(DNNB_WEIGHTS, at, lanes);
                words = with_part(words, packed_bits(loaded, DNNB_HAS_PARAMETERS ? &by[v] : NULL),
                                  part);
            }
            store_words(p, number, column + v * LANES, words);
        }
    }
}

INLINE void pack_adjacent_columns(const packer *p) {
    const matmul_block *block = &p->block;
    for (int64_t k = block->first, end; k < block->end; k = end) {
        end = DNNB_HAS_PARAMETERS ? min_i64(block->end, parameters_at(p, k, 0).end) : block->end;
        end -= (end - k) % per_word();
        int64_t column = 0;
        if (end == k) {
            end += per_word();
            for (; column < block->columns; column += LANES)
                store_words(p, (k - block->first) / per_word(), column, edge_words(p, k, column));
        }
        for (; column + 4 * LANES <= block->columns; column += 4 * LANES)
            pack_rows(p, k, end, column, 4, LANES);
        const int64_t rest = block->columns - column;
        UNROLL
        for (int vectors = 2; vectors <= BRGEMM_MOST_VECTORS; vectors++)
            if (zips(1) && rest > (vectors - 1) * LANES && rest <= vectors * LANES) {
                pack_rows(p, k, end, column, vectors, ((rest - 1) & (LANES - 1)) + 1);
                column += rest;
            }
        for (; column + 2 * LANES <= block->columns; column += 2 * LANES)
            pack_rows(p, k, end, column, 2, LANES);
        for (; column < block->columns; column += LANES)
            pack_rows(p, k, end, column, 1, min_i64(LANES, block->columns - column));
    }
}

/* Less than a vector of each column, from word `number` on. */
INLINE void transpose_last_words(const packer *p, int64_t number, int64_t bytes, int64_t column,
                                 const int64_t *rows) {
    const char *from = element(p, p->block.first + number * per_word(), column);
    vi words[LANES];
    UNROLL
    for (int i = 0; i < LANES; i++)
        words[i] = HAS_MASKS ? vi_load_bytes(from + rows[i], VEC_BYTES, bytes)
                             : vi_load_n(from + rows[i], bytes / WORD_BYTES);
    vi_transpose(words);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (i * WORD_BYTES < bytes)
            store_words(p, number + i, column, words[i]);
}

/* Moves words as they are. Without masks they must be whole, and the last square overlaps the one
 * before it, if there is one. Returns the k that it reached. */
INLINE int64_t transpose_words(const packer *p, int64_t column, const int64_t *rows) {
    const int64_t first = p->block.first, terms = p->block.end - first, count = terms / per_word();
    if (!HAS_MASKS && count < LANES && count * per_word() <= LANES)
        return first;
    const int64_t whole = HAS_MASKS || count < LANES ? count / LANES * LANES : count;
    for (int64_t next = 0; next < whole; next += LANES) {
        const int64_t number = min_i64(next, whole - LANES);
        const char *from = element(p, first + number * per_word(), column);
        vi words[LANES];
        vi_load_transposed(words, from, rows);
        UNROLL
        for (int i = 0; i < LANES; i++) {
            __builtin_prefetch(from + rows[i] + p->weights.ahead, 0, 2);
            store_words(p, number + i, column, words[i]);
        }
    }
    const int64_t reached = HAS_MASKS ? terms : count * per_word();
    if (whole * per_word() < reached)
        transpose_last_words(p, whole, byte_offset(DNNB_PACKED, reached) - whole * WORD_BYTES,
                             column, rows);
    return first + reached;
}

INLINE void transpose_values(const packer *p, int64_t first, int64_t column, const int64_t *rows) {
    parameters by = {.end = 0};
    for (int64_t k = first; k < p->block.end; k += LANES) {
        const int64_t count = min_i64(LANES, p->block.end - k);
        const char *from = element(p, k, column);
        vi values[LANES], words = {0};
        if (count == LANES) {
            UNROLL
            for (int i = 0; i < LANES; i++)
                values[i] = load_any(DNNB_WEIGHTS, from + rows[i], LANES);
        } else {
            for (int i = 0; i < LANES; i++)
                values[i] = load_any(DNNB_WEIGHTS, from + rows[i], count);
        }
        vi_transpose(values);
        for (int i = 0; i < count; i += per_word(), words = (vi){0}) {
            UNROLL
            for (int part = 0; part < WORD_BYTES; part++) {
                if (part >= per_word() || i + part >= count)
                    continue;
                if (DNNB_HAS_PARAMETERS && k + i + part >= by.end)
                    by = parameters_at(p, k + i + part, column);
                words = with_part(
                    words, packed_bits(values[i + part], DNNB_HAS_PARAMETERS ? &by : NULL), part);
            }
            store_words(p, (k + i - p->block.first) / per_word(), column, words);
        }
    }
}

INLINE void pack_adjacent_k(const packer *p) {
    int64_t rows[LANES];
    for (int64_t column = 0; column < p->block.columns; column += LANES) {
        /* Lanes past the last column repeat it. */
        const bool changes = column == 0 || column + LANES > p->block.columns;
        for (int i = 0; changes && i < LANES; i++)
            rows[i] = byte_offset(DNNB_WEIGHTS,
                                  min_i64(i, p->block.columns - column - 1) * p->weights.n_stride);
        transpose_values(p, moves_words() ? transpose_words(p, column, rows) : p->block.first,
                         column, rows);
    }
}

INLINE void clear_padding(const packer *p) {
    const matmul_block *block = &p->block;
    const int64_t used = (block->end - block->first + per_word() - 1) / per_word();
    const int64_t words = (block->padded_end - block->first) / per_word();
    for (int64_t column = 0; column < block->width; column += LANES)
        for (int64_t number = column < block->columns ? used : 0; number < words; number++)
            store_words(p, number, column, (vi){0});
}

void matmul_pack(const matmul_block *block) {
    const packer p = {*block->weights, *block};
    if (DNNB_TRANSPOSES)
        pack_adjacent_k(&p);
    else
        pack_adjacent_columns(&p);
    clear_padding(&p);
}
