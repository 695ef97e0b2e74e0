/* What this process's CPU can run. Built without OpenMP, so loading it pins no thread. */
#define _DEFAULT_SOURCE
#include <stdint.h>
#include <string.h>

#include "runtime/cpu_api.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} registers;

static registers cpuid(uint32_t leaf, uint32_t subleaf) {
    registers r = {0};
    __get_cpuid_count(leaf, subleaf, &r.eax, &r.ebx, &r.ecx, &r.edx);
    return r;
}

static int32_t bit(uint32_t word, int position) { return (int32_t)(word >> position) & 1; }

static uint32_t state_saved_by_os(void) {
    uint32_t low = 0, high = 0;
    if (bit(cpuid(1, 0).ecx, 27))
        __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

/* Linux saves the tile registers only for processes that ask, since signals then need more stack.
 */
static int32_t is_granted_tiles(void) {
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
}

static int32_t is_qemu_translating(void) {
    registers r;
    __cpuid(0x40000000, r.eax, r.ebx, r.ecx, r.edx);
    return memcmp((const char *)&r + sizeof r.eax, "TCGTCGTCGTCG", 12) == 0;
}

void dnnb_detect_cpu(dnnb_cpu *cpu) {
    enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6, TILE_STATE = 0x60000 };
    enum { ZEN_1_AND_2 = 0x17, ZEN_3_AND_4 = 0x19, ZEN_5 = 0x1a };
    const registers basic = cpuid(1, 0), extended = cpuid(7, 0);
    const registers further = extended.eax >= 1 ? cpuid(7, 1) : (registers){0};
    const uint32_t saved = state_saved_by_os();
    cpu->features = (dnnb_features){
        .x86_64 = 1,
        .os_ymm = (saved & YMM_STATE) == YMM_STATE,
        .os_zmm = (saved & ZMM_STATE) == ZMM_STATE,
        .sse41 = bit(basic.ecx, 19),
        .fma = bit(basic.ecx, 12),
        .f16c = bit(basic.ecx, 29),
        .avx2 = bit(extended.ebx, 5),
        .avx_vnni = bit(further.eax, 4),
        .avx512f = bit(extended.ebx, 16),
        .avx512dq = bit(extended.ebx, 17),
        .avx512bw = bit(extended.ebx, 30),
        .avx512vl = bit(extended.ebx, 31),
        .avx512_vnni = bit(extended.ecx, 11),
        .avx512_vpopcntdq = bit(extended.ecx, 14),
        .avx512_bf16 = bit(further.eax, 5),
        .amx_int8 = bit(extended.edx, 25),
        .amx_bf16 = bit(extended.edx, 22),
        .os_tile = (saved & TILE_STATE) == TILE_STATE && is_granted_tiles(),
    };
    const uint32_t family = (basic.eax >> 8 & 0xf) + (basic.eax >> 20 & 0xff);
    const int32_t is_amd = cpuid(0, 0).ebx == signature_AMD_ebx;
    cpu->is_zen2 = is_amd && family == ZEN_1_AND_2;
    cpu->is_zen3 = is_amd && family == ZEN_3_AND_4 && !cpu->features.avx512f;
    cpu->is_zen4 = is_amd && family == ZEN_3_AND_4 && cpu->features.avx512f;
    cpu->is_zen5 = is_amd && family == ZEN_5;
    cpu->emulated = is_qemu_translating();
    for (uint32_t part = 0; part < 3; part++) {
        const registers text = cpuid(0x80000002 + part, 0);
        memcpy(cpu->name + part * sizeof text, &text, sizeof text);
    }
}

#elif defined(__aarch64__) && defined(__linux__)
#include <stdio.h>
#include <sys/auxv.h>

void dnnb_detect_cpu(dnnb_cpu *cpu) {
    enum { I8MM = 1 << 13, BF16 = 1 << 14 }; /* Older C libraries have no names for them. */
    const unsigned long capabilities = getauxval(AT_HWCAP), further = getauxval(AT_HWCAP2);
    cpu->features = (dnnb_features){
        .aarch64 = 1,
        .asimd = (capabilities & HWCAP_ASIMD) != 0,
        .dotprod = (capabilities & HWCAP_ASIMDDP) != 0,
        .i8mm = (further & I8MM) != 0,
        .bf16 = (further & BF16) != 0,
    };
    uint64_t id = 0;
    if (capabilities & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(id));
    snprintf(cpu->name, sizeof cpu->name, "AArch64 implementer 0x%02x part 0x%03x",
             (unsigned)(id >> 24) & 0xffU, (unsigned)(id >> 4) & 0xfffU);
}

#else
void dnnb_detect_cpu(dnnb_cpu *cpu) { strcpy(cpu->name, "unknown CPU"); }
#endif
