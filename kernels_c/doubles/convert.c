#include "doubles/doubles_api.h"
#include "doubles/vectors.h"

typedef float half_vf __attribute__((vector_size(VEC_BYTES / 2)));

INLINE void convert(const doubles_convert_args *args, int64_t at, int64_t count) {
    half_vf floats = {0};
    if (args->widens) {
        memcpy(&floats, args->floats + at, (size_t)count * sizeof(float));
        vd_store(args->doubles + at, __builtin_convertvector(floats, vd), count);
    } else {
        floats = __builtin_convertvector(vd_load(args->doubles + at, count, 0), half_vf);
        memcpy(args->floats + at, &floats, (size_t)count * sizeof(float));
    }
}

void doubles_convert(const void *raw, int64_t task, int64_t thread) {
    (void)thread;
    const doubles_convert_args args = *(const doubles_convert_args *)raw;
    int64_t at = args.cuts[task];
    const int64_t end = args.cuts[task + 1];
    for (; at + DOUBLE_LANES <= end; at += DOUBLE_LANES)
        convert(&args, at, DOUBLE_LANES);
    convert(&args, at, end - at);
}
