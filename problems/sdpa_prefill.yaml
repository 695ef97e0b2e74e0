driver: sdpa
description: Attention over a whole sequence, in BERT, ViT, Whisper and two sizes of Llama
options: {ktag: abdc}
problems:
  - {name: bert128, count: 12, desc: "1x12x128x64:1x12x64x128:1x12x128x64"}
  - {name: bert512, count: 12, desc: "1x12x512x64:1x12x64x512:1x12x512x64"}
  - {name: vit, count: 12, desc: "1x12x197x64:1x12x64x197:1x12x197x64"}
  - {name: whisper, count: 6, desc: "1x8x1500x64:1x8x64x1500:1x8x1500x64"}
  - {name: llama1b_512, count: 16, desc: "1x32x512x64:1x8x64x512:1x8x512x64", options: {mask: causal_top_left}}
  - {name: llama1b_2048, count: 16, desc: "1x32x2048x64:1x8x64x2048:1x8x2048x64", options: {mask: causal_top_left}}
  - {name: llama8b_1024, count: 32, desc: "1x32x1024x128:1x8x128x1024:1x8x1024x128", options: {mask: causal_top_left}}
