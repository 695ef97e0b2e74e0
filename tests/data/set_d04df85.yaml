driver: matmul
description: Imported from encoder.onnx
coverage:
  share: 0.7778
  measured: 0.063 ms in a run in ONNX Runtime 1.32.0
  left_out:
    - {operator: Gather, count: 1, share: 0.127, reason: dnnbench has no such driver}
    - {operator: Cast, count: 1, share: 0.0952, reason: data type int64 is not implemented}
options: {stag: abx, dtag: abx, bia-dt: f32, bia_mask: '4', attr-post-ops: gelu_erf}
problems:
  - {name: layer0/MatMul, count: 2, desc: '1x8x64:1x64x64', layers: [layer0/MatMul, layer1/MatMul]}
---
driver: binary
options: {alg: mul}
problems:
  - {name: mask, desc: '1x8x64:1x8x1'}
---
driver: softmax
options: {dir: FWD_I, axis: '2'}
problems:
  - {name: softmax, desc: 1x8x64}
