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
