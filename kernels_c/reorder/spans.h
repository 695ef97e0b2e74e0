/* What copies and transpositions share. */
#ifndef DNNB_REORDER_SPANS_H
#define DNNB_REORDER_SPANS_H

#include "reorder/reorder_api.h"
#include "simd/convert.h"

/* Lines a multiple of one way apart compete for a set of L1. */
enum { WAY_BYTES = 4096 };

/* Between equal types the bits move untouched, as integers of that size. */
INLINE dnnb_type bits_of(dnnb_type type) {
    return type_bytes(type) == 4 ? DNNB_S32 : type_bytes(type) == 2 ? DNNB_S16 : DNNB_U8;
}

static void clear_rows(const reorder_args *args, reorder_span span, int64_t first, int64_t end,
                       int64_t thread) {
    static const char zeros[VEC_BYTES / 2];
    char *to = buffer_of(args->to, thread) + span.result;
    const int64_t *rows = args->to_rows, bytes = span.count * type_bytes(args->to_type);
    const bool has_few_words = bytes < VEC_BYTES && bytes % 4 == 0;
    for (int64_t row = first; bytes && has_few_words && row < end; row++)
        vi_store_n(to + rows[row], vi_splat(0), bytes / 4);
    for (int64_t row = first; !has_few_words && row < end; row++)
        if (bytes < VEC_BYTES / 2)
            store_tail(to + rows[row], zeros, sizeof zeros, bytes);
        else
            memset(to + rows[row], 0, (size_t)bytes);
}

INLINE bool is_filled(const reorder_args *args, reorder_span span) {
    return span.first + span.count == args->filled_end;
}

#endif
