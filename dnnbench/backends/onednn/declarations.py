"""The part of oneDNN's C API (version 3) that we call. Its handles are all opaque pointers."""

DECLARATIONS = """
typedef struct { int major, minor, patch; const char *hash; unsigned cpu_runtime; } version;
typedef struct { int id; void *memory; } argument;
typedef const int64_t *dims;

const version *dnnl_version(void);
const char *dnnl_status2str(int);
const char *dnnl_fmt_tag2str(int);
int dnnl_engine_create(void **, int, size_t);
int dnnl_stream_create(void **, void *, unsigned);
int dnnl_stream_wait(void *);
int dnnl_get_effective_cpu_isa(void);
int dnnl_threadpool_interop_stream_create(void **, void *, void *);
int dnnl_threadpool_interop_set_max_concurrency(int);
void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);

int dnnl_memory_desc_create_with_tag(void **, int, dims, int, int);
int dnnl_memory_desc_create_with_strides(void **, int, dims, int, dims);
int dnnl_memory_desc_query(void *, int, void *);
size_t dnnl_memory_desc_get_size(void *);
int dnnl_memory_desc_destroy(void *);
int dnnl_memory_create(void **, void *, void *, void *);
int dnnl_memory_destroy(void *);

int dnnl_primitive_attr_create(void **);
int dnnl_primitive_attr_destroy(void *);
int dnnl_primitive_attr_set_scratchpad_mode(void *, int);
int dnnl_primitive_attr_set_fpmath_mode(void *, int);
int dnnl_primitive_attr_set_fpmath_mode_v2(void *, int, int);
int dnnl_primitive_attr_set_accumulation_mode(void *, int);
int dnnl_primitive_attr_set_deterministic(void *, int);
int dnnl_primitive_attr_set_scales_mask(void *, int, int);
int dnnl_primitive_attr_set_zero_points_mask(void *, int, int);
int dnnl_primitive_attr_set_scales(void *, int, int, int, dims, int);
int dnnl_primitive_attr_set_zero_points(void *, int, int, int, dims, int);
int dnnl_primitive_attr_set_post_ops(void *, void *);
int dnnl_post_ops_create(void **);
int dnnl_post_ops_destroy(void *);
int dnnl_post_ops_append_sum(void *, float, int32_t, int);
int dnnl_post_ops_append_eltwise(void *, int, float, float);
int dnnl_post_ops_append_binary(void *, int, void *);
int dnnl_post_ops_append_binary_v2(void *, int, void *, void *);
int dnnl_post_ops_append_prelu(void *, int);
int dnnl_post_ops_append_dw(void *, int, int, int, int64_t, int64_t, int64_t);

int dnnl_primitive_desc_query(void *, int, int, void *);
void *dnnl_primitive_desc_query_md(void *, int, int);
int dnnl_primitive_desc_next_impl(void *);
int dnnl_primitive_desc_destroy(void *);
int dnnl_primitive_create(void **, void *);
int dnnl_primitive_execute(void *, void *, int, const void *);
int dnnl_primitive_destroy(void *);

int dnnl_reorder_primitive_desc_create(void **, void *, void *, void *, void *, void *);
int dnnl_convolution_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, void *, void *, dims, dims, dims, dims, void *);
int dnnl_convolution_backward_data_primitive_desc_create(
    void **, void *, int, void *, void *, void *, dims, dims, dims, dims, void *, void *);
int dnnl_convolution_backward_weights_primitive_desc_create(
    void **, void *, int, void *, void *, void *, void *, dims, dims, dims, dims, void *, void *);
int dnnl_deconvolution_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, void *, void *, dims, dims, dims, dims, void *);
int dnnl_deconvolution_backward_data_primitive_desc_create(
    void **, void *, int, void *, void *, void *, dims, dims, dims, dims, void *, void *);
int dnnl_deconvolution_backward_weights_primitive_desc_create(
    void **, void *, int, void *, void *, void *, void *, dims, dims, dims, dims, void *, void *);
int dnnl_inner_product_forward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, void *, void *);
int dnnl_inner_product_backward_data_primitive_desc_create(
    void **, void *, void *, void *, void *, void *, void *);
int dnnl_inner_product_backward_weights_primitive_desc_create(
    void **, void *, void *, void *, void *, void *, void *, void *);
int dnnl_matmul_primitive_desc_create(void **, void *, void *, void *, void *, void *, void *);
int dnnl_batch_normalization_forward_primitive_desc_create(
    void **, void *, int, void *, void *, float, unsigned, void *);
int dnnl_batch_normalization_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, float, unsigned, void *, void *);
int dnnl_prelu_forward_primitive_desc_create(void **, void *, int, void *, void *, void *, void *);
int dnnl_prelu_backward_primitive_desc_create(
    void **, void *, void *, void *, void *, void *, void *, void *, void *);
int dnnl_pooling_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, dims, dims, dims, dims, dims, void *);
int dnnl_pooling_backward_primitive_desc_create(
    void **, void *, int, void *, void *, dims, dims, dims, dims, dims, void *, void *);
int dnnl_softmax_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, int, void *);
int dnnl_softmax_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, int, void *, void *);
int dnnl_layer_normalization_forward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, float, unsigned, void *);
int dnnl_layer_normalization_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, void *, float, unsigned, void *, void *);
int dnnl_layer_normalization_forward_primitive_desc_create_v2(
    void **, void *, int, void *, void *, void *, int, float, unsigned, void *);
int dnnl_layer_normalization_backward_primitive_desc_create_v2(
    void **, void *, int, void *, void *, void *, void *, int, int, float, unsigned, void *,
    void *);
int dnnl_group_normalization_forward_primitive_desc_create(
    void **, void *, int, void *, void *, int64_t, float, unsigned, void *);
int dnnl_group_normalization_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, int64_t, float, unsigned, void *, void *);
int dnnl_eltwise_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, float, float, void *);
int dnnl_eltwise_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, float, float, void *, void *);
int dnnl_binary_primitive_desc_create(void **, void *, int, void *, void *, void *, void *);
int dnnl_binary_primitive_desc_create_v2(
    void **, void *, int, void *, void *, void *, void *, void *);
int dnnl_reduction_primitive_desc_create(
    void **, void *, int, void *, void *, float, float, void *);
int dnnl_resampling_forward_primitive_desc_create(
    void **, void *, int, int, void *, void *, void *, void *);
int dnnl_resampling_backward_primitive_desc_create(
    void **, void *, int, void *, void *, void *, void *, void *);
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
ALGORITHMS = {
    "conv": {"direct": 1, "wino": 2, "auto": 3}, "deconv": {"direct": 10, "wino": 11},
    "pool": {"max": 0x1FF, "avg_p": 0x2FF, "avg_np": 0x3FF},
    "softmax": {"SOFTMAX": 0x30000, "LOGSOFTMAX": 0x30001, "SOFTMAX_INF_AS_ZERO": 0x1002},
    "resampling": {"nearest": 0x2FFF0, "linear": 0x2FFF1},
}  # fmt: skip

_ELTWISE = (
    "relu", "tanh", "elu", "square", "abs", "sqrt", "linear", "soft_relu", "hardsigmoid",
    "logistic", "exp", "gelu_tanh", "swish", "log", "clip", "clip_v2", "pow", "gelu_erf", "round",
    "mish", "hardswish",
)  # fmt: skip
_BINARY = ("add", "mul", "max", "min", "div", "sub", "ge", "gt", "le", "lt", "eq", "ne", "select")
ELTWISE = {name: code for code, name in enumerate(_ELTWISE, start=0x20)}
BINARY = {name: code for code, name in enumerate(_BINARY, start=0x1FFF0)}
_FROM_DST = ("relu", "tanh", "elu", "sqrt", "logistic", "exp", "clip_v2")
_REDUCTIONS = (
    "max", "min", "sum", "mul", "mean", "norm_lp_max", "norm_lp_sum", "norm_lp_power_p_max",
    "norm_lp_power_p_sum",
)  # fmt: skip
ALGORITHMS |= {
    "eltwise": ELTWISE | {f"{name}_dst": code for code, name in enumerate(_FROM_DST, start=0x100)},
    "binary": BINARY,
    "reduction": {name: code for code, name in enumerate(_REDUCTIONS, start=0x2FFF2)},
}
NORMALIZATION_FLAGS = {"G": 1, "C": 2, "H": 4, "M": 32}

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
