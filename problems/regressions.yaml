driver: conv
description: Small cases of faults that other libraries have shipped; add --fill exact,real,hard
problems:
  - name: strided_1x1_gradient_overrun
    desc: mb4ic3ih12oc8oh6kh1sh2ph0
    options: {dir: BWD_W, stag: axb, dtag: axb}
  - name: depthwise_gradient_stride_and_padding
    desc: g16mb2ic16ih8oc16oh4kh3sh2ph1
    options: {dir: BWD_WB}
  - name: padding_wider_than_a_tile
    desc: mb1ic16ih1iw29oc2oh1ow29kh1kw20ph0pw19
  - name: sum_then_relu
    desc: mb1ic8ih6oc24oh6kh1ph0
    options: {attr-post-ops: sum+relu}
  - name: bf16_filter_covers_the_input
    desc: mb1ic1ih3oc1oh1kh3ph0
    options: {dir: FWD_D, dt: bf16}
  - name: subnormal_data
    desc: mb1ic16ih12oc16oh12kh3ph1
    options: {attr-post-ops: relu}
  - name: s8_shift_in_the_padding
    desc: mb1ic2ih4iw12oc4oh4ow12kh1kw4ph0pw1
    options: {dir: FWD_I, dt: "s8:s8:s32", stag: axb, dtag: axb}
  - name: saturation_in_16_bits
    desc: mb1ic8ih2oc8oh2kh1ph0
    options: {dir: FWD_I, dt: "u8:s8:s32"}
  - name: sum_above_2_to_the_24
    desc: mb1ic4096ih1oc4oh1kh1ph0
    options: {dir: FWD_I, dt: "s8:s8:s32"}
  - name: zero_point_in_the_padding
    desc: mb1ic5ih6oc8oh6kh3ph1
    options:
      dir: FWD_I
      dt: s8
      attr-scales: wei:per_oc
      attr-zero-points: src:common:3+dst:common:-2
  - name: dilated_int8_depthwise
    desc: g16mb1ic16ih12oc16oh12kh3ph2dh1
    options: {dir: FWD_I, dt: "u8:s8:u8"}
---
driver: binconv
problems:
  - {name: padding_underflow, desc: mb1ic32ih6oc8oh6kh3ph1}
  - {name: very_deep_reduction, desc: mb1ic7424ih3oc4oh1kh3ph0}
---
driver: bnorm
problems:
  - {name: cancelling_variance, desc: mb2ic8ih8, options: {flags: CH}}
  - {name: gradient_through_relu, desc: mb2ic12ih7, options: {dir: BWD_DW, flags: CHR}}
---
driver: prelu
problems:
  - name: slopes_on_the_wrong_axis
    desc: "2x6x3x6:1x6x1x1"
    options: {dir: BWD_DW, stag: "abx:abx"}
  - {name: infinite_input, desc: "1x11:1x11"}
