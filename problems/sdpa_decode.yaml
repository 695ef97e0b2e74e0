driver: sdpa
description: Attention of one new token, with and without grouped heads, on 512 to 16,384 keys
options: {ktag: abdc}
problems:
  - {name: gqa64_keys512, desc: "1x32x1x64:1x8x64x512:1x8x512x64"}
  - {name: gqa64_keys4096, desc: "1x32x1x64:1x8x64x4096:1x8x4096x64"}
  - {name: gqa64_keys16384, desc: "1x32x1x64:1x8x64x16384:1x8x16384x64"}
  - {name: gqa128_keys512, desc: "1x32x1x128:1x8x128x512:1x8x512x128"}
  - {name: gqa128_keys4096, desc: "1x32x1x128:1x8x128x4096:1x8x4096x128"}
  - {name: gqa128_keys16384, desc: "1x32x1x128:1x8x128x16384:1x8x16384x128"}
  - {name: mha64_keys512, desc: "1x12x1x64:1x12x64x512:1x12x512x64"}
  - {name: mha64_keys4096, desc: "1x12x1x64:1x12x64x4096:1x12x4096x64"}
  - {name: mha64_keys16384, desc: "1x12x1x64:1x12x64x16384:1x12x16384x64"}
  - {name: mha128_keys512, desc: "1x16x1x128:1x16x128x512:1x16x512x128"}
  - {name: mha128_keys4096, desc: "1x16x1x128:1x16x128x4096:1x16x4096x128"}
  - {name: mha128_keys16384, desc: "1x16x1x128:1x16x128x16384:1x16x16384x128"}
