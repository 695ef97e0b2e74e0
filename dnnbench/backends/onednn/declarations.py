"""The part of oneDNN's C API (version 3) that all primitives share. Handles are opaque pointers.

A function that returns a status needs no declaration: see Library.call.
"""

DECLARATIONS = """
typedef struct { int major, minor, patch; const char *hash; unsigned cpu_runtime; } version;
typedef struct { int id; void *memory; } argument;

const version *dnnl_version(void);
const char *dnnl_status2str(int);
const char *dnnl_fmt_tag2str(int);
int dnnl_get_effective_cpu_isa(void);
size_t dnnl_memory_desc_get_size(void *);
void *dnnl_primitive_desc_query_md(void *, int, int);
int dnnl_primitive_desc_next_impl(void *);
int dnnl_primitive_execute(void *, void *, int, const void *);
int dnnl_graph_compiled_partition_execute(void *, void *, size_t, void *, size_t, void *);
int dnnl_stream_wait(void *);
void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);
"""

SUCCESS, OUT_OF_MEMORY, RUNTIME_ERROR = 0, 1, 5
CPU_ENGINE, IN_ORDER_STREAM, USER_SCRATCHPAD, TAG_ANY = 1, 1, 1, 1
NO_THREADS, OPENMP, THREAD_POOL = "no threads", "OpenMP", "a thread pool"
RUNTIMES = {1: NO_THREADS, 2: OPENMP, 4: "TBB", 8: THREAD_POOL, 512: "SYCL"}
TYPES = {
    "f16": 1, "bf16": 2, "f32": 3, "s32": 4, "s8": 5, "u8": 6, "f8_e5m2": 9, "f8_e4m3": 10,
    "s4": 11, "u4": 12, "e8m0": 13, "f4_e2m1": 14,
}  # fmt: skip
RUNTIME_DIM = -(2**63)
FPMATH = {"strict": 0, "bf16": 1, "f16": 2, "any": 3, "tf32": 4}
ACCUMULATION = {"strict": 0, "relaxed": 1, "any": 2, "s32": 3, "f32": 4, "f16": 5}
TRAINING, INFERENCE, BACKWARD, BACKWARD_DATA = 64, 96, 128, 160

_ELTWISE = (
    "relu", "tanh", "elu", "square", "abs", "sqrt", "linear", "soft_relu", "hardsigmoid",
    "logistic", "exp", "gelu_tanh", "swish", "log", "clip", "clip_v2", "pow", "gelu_erf", "round",
    "mish", "hardswish",
)  # fmt: skip
_BINARY = ("add", "mul", "max", "min", "div", "sub", "ge", "gt", "le", "lt", "eq", "ne", "select")
ELTWISE = {name: code for code, name in enumerate(_ELTWISE, start=0x20)}
BINARY = {name: code for code, name in enumerate(_BINARY, start=0x1FFF0)}
NORMALIZATION_FLAGS = {"G": 1, "C": 2, "H": 4, "R": 8, "A": 16, "M": 32}

QUERIES = {
    "impl": 8, "strides": 14, "algorithm": 20, "argument": 255,
    "block_count": 263, "block_sizes": 264, "block_dims": 265,
}  # fmt: skip
ARGUMENTS = {
    "src": 1, "src_add": 2, "dst": 17, "wei": 33, "bias": 41, "mean": 49,
    "variance": 50, "scale": 51, "shift": 52, "workspace": 64, "scratchpad": 80, "diff_src": 129,
    "diff_src_add": 130, "diff_dst": 145, "diff_wei": 161, "diff_bias": 169, "diff_scale": 255,
    "diff_shift": 256, "src0": 1, "src1": 2, "src2": 3,
}  # fmt: skip
SCALES, ZERO_POINTS, FUSED_DEPTHWISE, POST_OP = 4096, 8192, 16384, 32768
