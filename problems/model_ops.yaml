driver: pool
description: The layers between a model's products, for nine drivers
options: {dir: FWD_I, tag: [abx, axb]}
problems:
  - {name: resnet_stem, desc: mb1ic64ih112oh56kh3sh2ph1, options: {alg: max}}
  - {name: vgg_pool2, desc: mb1ic128ih112oh56kh2sh2ph0, options: {alg: max}}
  - {name: yolo_spp, desc: mb1ic256ih20oh20kh5ph2, options: {alg: max}}
  - {name: inception_branch, desc: mb1ic288ih35oh35kh3ph1, options: {alg: avg_np}}
  - {name: resnet_global, desc: mb8ic2048ih7oh1kh7ph0, options: {alg: avg_np}}
---
driver: softmax
options: {dir: FWD_I, stag: abx, dtag: abx}
problems:
  - {name: bert_attention, desc: 1x12x128x128, options: {axis: 3}}
  - {name: vit_attention, desc: 1x12x197x197, options: {axis: 3}}
  - {name: decode_attention, desc: 1x32x1x2048, options: {axis: 3}}
  - {name: llm_vocabulary, desc: 4x128256, options: {axis: 1}}
  - {name: segmentation_classes, desc: 1x21x256x256, options: {axis: 1}}
---
driver: lnorm
options: {dir: FWD_I, tag: abx}
problems:
  - {name: bert, desc: 1x128x768, options: {flags: CH}}
  - {name: vit, desc: 1x197x768, options: {flags: CH}}
  - {name: convnext, desc: 1x3136x96, options: {flags: CH}}
  - {name: llm_rms, desc: 1x256x2048, options: {flags: CM}}
---
driver: gnorm
options: {dir: FWD_I, flags: CH, tag: [abx, axb]}
problems:
  - {name: diffusion_outer, desc: g32mb1ic320ih64}
  - {name: diffusion_inner, desc: g32mb1ic1280ih16}
  - {name: instance_norm, desc: g64mb1ic64ih128}
---
driver: eltwise
options: {dir: FWD_I, tag: abx}
problems:
  - {name: bert_ffn, desc: 128x3072, options: {alg: [relu, gelu_erf, gelu_tanh, tanh, logistic]}}
  - {name: llm_gate, desc: 256x8192, options: {alpha: 1, alg: swish}}
  - {name: mobilenet_v3, desc: 1x240x28x28, options: {alpha: 0.166667, beta: 0.5, alg: hardswish}}
---
driver: binary
options: {stag: ["abx:abx", "axb:axb"]}
problems:
  - {name: resnet_shortcut, desc: "1x256x56x56:1x256x56x56", options: {alg: add}}
  - {name: bert_mask, desc: "1x12x128x128:1x1x1x128", options: {alg: add}}
  - {name: squeeze_excite, desc: "1x240x28x28:1x240x1x1", options: {alg: mul}}
---
driver: reorder
options: {sdt: f32}
problems:
  - {name: to_channels_last, desc: 1x256x56x56, options: {ddt: f32, stag: abx, dtag: axb}}
  - {name: image, desc: 1x3x640x640, options: {ddt: f32, stag: abx, dtag: axb}}
  - {name: to_channels_first, desc: 1x256x56x56, options: {ddt: f32, stag: axb, dtag: abx}}
  - {name: split_heads, desc: 1x128x12x64, options: {ddt: f32, stag: abcd, dtag: acbd}}
  - {name: transpose, desc: 2048x2048, options: {ddt: f32, stag: ab, dtag: ba}}
  - {name: narrow, desc: 384x3072, options: {ddt: bf16, stag: abx, dtag: abx}}
  - name: quantize
    desc: 384x3072
    options: {ddt: u8, stag: abx, dtag: abx, attr-scales: "dst:common:0.5", attr-zero-points: "dst:common:3"}
---
driver: reduction
problems:
  - {name: squeeze_excite, desc: "1x240x28x28:1x240x1x1", options: {stag: [abx, axb], alg: mean}}
  - {name: spatial_attention, desc: "1x256x56x56:1x1x56x56", options: {stag: [abx, axb], alg: max}}
  - {name: rows, desc: "384x768:384x1", options: {stag: abx, alg: sum}}
  - {name: columns, desc: "384x768:1x768", options: {stag: abx, alg: sum}}
---
driver: resampling
options: {dir: FWD_I, tag: [abx, axb]}
problems:
  - {name: yolo_upsample, desc: mb1ic256ih20oh40, options: {alg: nearest}}
  - {name: deeplab_decoder, desc: mb1ic256ih32oh128, options: {alg: linear}}
  - {name: deeplab_output, desc: mb1ic21ih128oh512, options: {alg: linear}}
