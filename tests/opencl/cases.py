"""Problems for each OpenCL variant, small enough for a simulator. Each takes a build."""

QUANTIZED = (
    "--attr-scales=src:common:0.25+wei:per_oc+dst:common:3 "
    "--attr-zero-points=src:per_dim_1+dst:per_dim_1"
)
SHIFTED = "--attr-scales=wei:per_oc --attr-zero-points=src:common:300+dst:common:-2"

# The variant that must run, and the problem. Each variant has bias, scales and zero points.
FORWARD = [
    ("width", f"--dt=u8:s8:u8 {QUANTIZED} --attr-post-ops=sum:0.5:2+relu mb1ic48ih5oc40kh3ph1"),
    ("minibatch", f"--dt=s8:s8:s8 {QUANTIZED} --attr-post-ops=add:f32:per_oc mb16ic36iw3oc20kw2pw1"),
    ("first", f"--dt=u8:s8:f32 --stag=abx {SHIFTED} --attr-post-ops=tanh ic3ih3iw26oc9kh3kw3sh2sw2ph1pw1"),
    ("depthwise", f"--dt=s8:s8:u8 {QUANTIZED} --attr-post-ops=mul:s8:per_tensor:abx g37ic37oc37ih4kh3ph2dh1"),
    ("nhwc", f"--dt=s8:s8:s32 --stag=axb {SHIFTED} --attr-post-ops=clip:-9:600 g3mb1ic21id3oc15kd2pd1"),
]  # fmt: skip
BACKWARD = [
    ("width_bwd_d", "--dir=BWD_D --dt=s32:s8:u8 mb1ic20ih4iw11oc32kh2kw4sh2sw3ph0pw2dw1"),
    ("minibatch_bwd_d", "--dir=BWD_D --dt=f32:s8:s8 g2mb16ic6iw4oc64kw3sw2pw1"),
    ("depthwise_bwd_d", "--dir=BWD_D --dt=s8:s8:s8 --dtag=axb g16mb1ic16oc16ih5kh3sh2ph1"),
    ("nhwc_bwd_d", "--dir=BWD_D --dt=u8:s8:u8 --dtag=axb mb1ic5id3oc7kd1sd2"),
]
DECONVOLUTIONS = [
    ("width", f"--dt=u8:s8:u8 {QUANTIZED} --attr-post-ops=sum+relu g2mb1ic24ih4oc40kh3sh2ph1"),
    ("minibatch", f"--dt=s8:s8:f32 {SHIFTED} mb16ic32iw3oc20kw4sw2pw1"),
    ("depthwise", f"--dt=s8:s8:s8 {QUANTIZED} g9mb1ic9ih3oc9kh2sh3"),
]
EDGES = [
    # Several chunks of channels, and pixels numbered across images.
    ("width", "--dir=FWD_I --dt=u8:s8:s32 mb3ic2100ih3oc8kh1sh2"),
    # A row of this filter does not fit local memory.
    ("width", "--dir=FWD_I --dt=s8:s8:bf16 mb1ic8iw9001oc3kw2dw8994"),
    ("first", "--dir=FWD_I --dt=s8:s8:f16 --dtag=abx mb1ic4iw31oc33kw5pw7"),
]
# The lanes form runs these in sliced.cl.
SLICED = [
    ("width", f"--dt=u8:s8:u8 {QUANTIZED} --attr-post-ops=sum:0.5:2+relu g2mb2ic160ih3oc22kh3ph1"),
    ("width_bwd_d", "--dir=BWD_D --dt=s32:s8:s8 mb1ic38iw6oc100kw3pw0"),
    ("nhwc", "--dt=s8:s8:f32 --stag=axb mb3ic272iw3oc35kw1"),
    ("minibatch", "--dt=u8:s8:s32 mb48ic70iw2oc8kw3pw1"),
    # Slices of two vectors.
    ("width", "--dt=u8:s8:s32 mb1ic528iw7oc124kw3pw1"),
    # Only the padding at the right end lies outside.
    ("width", "--dt=u8:s8:s32 mb2ic16iw4ow6oc8kw1pw0"),
]
# For the mma form: loads of 1, 2 and 4 words, steps that span taps, images side by side, and a stride
# going backward.
IN_WARPS = [
    *(case for case in SLICED if case[0] != "minibatch"),
    ("minibatch", f"--stag=ABx32a32b {FORWARD[1][1]}"),
    BACKWARD[0],
    ("first", f"--dt=u8:s8:s8 {SHIFTED} ic3ih9iw26oc9kh3kw7sh2sw2ph1pw3"),
    ("nhwc", "--dt=s8:s8:s32 --stag=axb g3mb1ic24id3oc15kd2pd1"),
    ("width", "--dt=u8:s8:u8 --attr-post-ops=mul:f32:per_tensor mb5ic64ih23oc70kh2dh1"),
    ("width", "--dt=s8:s8:s32 mb1ic144ih13oc32kh3ph1"),
]
CHAINS = [
    ("nhwc", f"--dt=u8:s8:f32 --dtag=axb --attr-scales=wei:per_oc --attr-post-ops={chain} ic8iw3oc9kw1")
    for chain in (
        "abs+sqrt+linear:0.5:-2+elu:0.5+gelu_erf+hardswish:0.166667:0.5+square+round",
        "mish+swish:1+gelu_tanh+soft_relu:-2+exp+logistic+log+pow:2:3+hardsigmoid:0.25:0.5",
        "sub:bf16:per_dim_2+div:f16:per_oc+min:s32:common+max:u8:5+prelu:per_oc+scale_shift+select:f32",
        "linear:0:-8e12+pow:0.25:3",
        "relu:0.25+gt:f32:per_oc+eq:s8:per_tensor+ne:s8+le:s8:per_oc+lt:f32:per_tensor+ge:f32:per_oc",
    )
]  # fmt: skip
