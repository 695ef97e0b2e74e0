driver: conv
description: Every form of the first format
options:
  dir: FWD_I
  mb: [1, 8]
problems:
  - ic64ih56oc256kh1
  - {name: s1_3x3, count: 3, desc: ic64ih56oc64kh3ph1, options: {attr-post-ops: relu, mb: 4}}
  - name: s2_reduce*2
    ic: 256
    oc: 128
    ih: 56
    kh: 1
    options: {dt: "u8:s8:u8"}
