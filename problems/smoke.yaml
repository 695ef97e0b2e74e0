driver: conv
description: A few small problems for every driver and kernel
problems:
  - {name: 1x1, desc: mb1ic64ih14oc72kh1}
  - {name: 3x3, desc: ic17ih9oc33kh3ph1, options: {attr-post-ops: sum+relu}}
  - {name: depthwise, desc: g40ic40ih14oc40kh3sh2ph1}
  - {name: winograd, desc: mb1ic32ih14oc32kh3ph1, options: {alg: wino}}
  - {name: bwd_data, desc: ic16ih10oc24kh3sh2ph1, options: {dir: BWD_D}}
  - {name: bwd_weights, desc: ic16ih10oc24kh3ph1, options: {dir: BWD_WB}}
  - name: int8
    desc: mb1ic32ih14oc48kh3ph1
    options: {dt: "u8:s8:u8", attr-scales: "wei:per_oc"}
---
driver: deconv
problems:
  - {name: deconv, desc: ic24ih7oc20oh14kh4sh2ph1}
---
driver: matmul
problems:
  - {name: matmul, desc: "37x70:70x100", options: {bia-dt: f32, attr-post-ops: relu}}
  - {name: attention, desc: "3x20x32:3x32x20", options: {wtag: acb}}
  - name: matmul_int8
    desc: "20x70:70x48"
    options: {dt: "u8:s8:u8", wtag: ab, attr-scales: "wei:per_oc"}
  - name: matmul_4bit
    desc: "2x256:256x72"
    options:
      dt: f32:u4:f32
      attr-fpmath: strict:true
      attr-scales: wei:per_ocic:f32:128x1
      attr-zero-points: wei:per_ocic:u4:128x1
---
driver: ip
problems:
  - {name: ip, desc: mb1ic24ih3oc40, options: {wtag: abx}}
---
driver: binconv
problems:
  - {name: binary, desc: mb1ic72ih14oc80kh3ph1}
---
driver: bnorm
options: {flags: CHR}
problems:
  - {name: bnorm, desc: ic24ih14}
  - {name: bnorm_bwd, desc: ic24ih14, options: {dir: BWD_DW, tag: axb}}
---
driver: prelu
problems:
  - {name: prelu, desc: "2x24x14x14:1x24x1x1"}
  - {name: prelu_bwd, desc: "2x24x14x14:1x24x1x1", options: {dir: BWD_DW, stag: "axb:any"}}
---
driver: pool
problems:
  - {name: pool, desc: ic24ih14kh3sh2ph1, options: {dir: FWD_I}}
---
driver: softmax
problems:
  - {name: softmax, desc: 12x197}
---
driver: lnorm
problems:
  - {name: lnorm, desc: 12x96, options: {flags: CH}}
---
driver: gnorm
problems:
  - {name: gnorm, desc: g4ic24ih7, options: {flags: CH}}
---
driver: eltwise
problems:
  - {name: eltwise, desc: 12x197, options: {alg: gelu_erf}}
---
driver: binary
problems:
  - {name: binary, desc: "2x24x7x7:1x24x1x1"}
---
driver: reorder
problems:
  - {name: reorder, desc: 2x24x7x7, options: {dtag: axb}}
---
driver: reduction
problems:
  - {name: reduction, desc: "12x197:12x1"}
---
driver: resampling
problems:
  - {name: resampling, desc: ic24ih7oh14, options: {alg: linear}}
---
driver: concat
problems:
  - {name: concat, desc: "2x24x7x7:2x9x7x7"}
---
driver: sum
problems:
  - {name: sum, desc: 2x24x7x7, options: {scales: "0.5:2"}}
---
driver: lrn
problems:
  - {name: lrn, desc: ic24ih7}
---
driver: shuffle
problems:
  - {name: shuffle, desc: 2x24x7x7, options: {group: 8}}
---
driver: rnn
problems:
  - {name: rnn, desc: t5mb3sic24, options: {alg: VANILLA_LSTM}}
