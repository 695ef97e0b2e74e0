/* Helpers for a plug-in of `dnnbench op`, whose tensors and sizes go by the definition's names.
 * Each look-up walks a short list, so keep it out of inner loops. */
#ifndef DNNBENCH_OP_H
#define DNNBENCH_OP_H

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "dnnbench.h"

/* NULL if there is none. Tensors are dense, with the last dimension contiguous. */
static inline const dnnb_tensor *dnnb_tensor_named(const dnnb_problem *problem, const char *name) {
    for (int64_t n = 0; n < problem->tensor_count; n++)
        if (strcmp(problem->tensors[n].name, name) == 0)
            return &problem->tensors[n];
    return NULL;
}

/* A size, or an input that is a plain number. NaN if there is none. */
static inline double dnnb_number_named(const dnnb_problem *problem, const char *name) {
    for (int64_t n = 0; n < problem->parameter_count; n++)
        if (strcmp(problem->parameters[n].name, name) == 0)
            return problem->parameters[n].value;
    return NAN;
}

/* -1 if there is none. */
static inline int64_t dnnb_size_named(const dnnb_problem *problem, const char *name) {
    const double size = dnnb_number_named(problem, name);
    return isnan(size) ? -1 : (int64_t)size;
}

static inline float dnnb_from_bf16(uint16_t stored) {
    const uint32_t bits = (uint32_t)stored << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest, with ties to even. */
static inline uint16_t dnnb_to_bf16(float value) {
    enum { BELOW_HALF = 0x7FFF, QUIET_NAN = 0x7FC0 };
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? (uint16_t)QUIET_NAN
                        : (uint16_t)((bits + BELOW_HALF + (bits >> 16 & 1)) >> 16);
}

/* These two are for a first version, on a tensor in f32 or bf16. */
static inline float dnnb_load(const dnnb_tensor *tensor, int64_t offset) {
    return tensor->type == DNNB_BF16 ? dnnb_from_bf16(((const uint16_t *)tensor->data)[offset])
                                     : ((const float *)tensor->data)[offset];
}

static inline void dnnb_store(const dnnb_tensor *tensor, int64_t offset, float value) {
    if (tensor->type == DNNB_BF16)
        ((uint16_t *)tensor->data)[offset] = dnnb_to_bf16(value);
    else
        ((float *)tensor->data)[offset] = value;
}

#endif
