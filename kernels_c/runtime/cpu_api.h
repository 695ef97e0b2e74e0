#ifndef DNNB_CPU_API_H
#define DNNB_CPU_API_H

#include <stdint.h>

/* The field names are the feature names of the ISA table in dnnbench/core/isa.py. */
typedef struct {
    int32_t x86_64, os_ymm, os_zmm, sse41, fma, f16c, avx2, avx_vnni;
    int32_t avx512f, avx512dq, avx512bw, avx512vl, avx512_vnni, avx512_vpopcntdq, avx512_bf16;
    int32_t amx_int8, amx_bf16, os_tile;
    int32_t aarch64, asimd, dotprod, i8mm, bf16;
} dnnb_features;

typedef struct {
    dnnb_features features;
    int32_t emulated, is_zen2, is_zen3, is_zen4, is_zen5;
    char name[64];
} dnnb_cpu;

/* `cpu` comes in zeroed. This also asks Linux to let the process use AMX. */
void dnnb_detect_cpu(dnnb_cpu *cpu);

#endif
