driver: prelu
description: PReLUs in and out of cache, with every common kind of slopes
problems:
  - {name: stem, desc: "1x64x112x112:1x64x1x1"}
  - {name: stage1, desc: "8x64x56x56:1x64x1x1"}
  - {name: stage2, desc: "8x128x28x28:1x128x1x1"}
  - {name: stage3, desc: "8x256x14x14:1x256x1x1"}
  - {name: stage4, desc: "8x512x7x7:1x512x1x1"}
  - {name: channel_tail, desc: "4x10x94x126:1x10x1x1"}
  - {name: wide_image, desc: "1x56x180x320:1x56x1x1"}
  - {name: scalar_slope, desc: "8x64x56x56:1x1x1x1"}
  - {name: full_slopes, desc: "2x64x56x56:2x64x56x56"}
  - {name: volume, desc: "1x32x32x48x48:1x32x1x1x1"}
