driver: matmul
description: The matrix multiplications of ViT-B/16 at 224x224, with PyTorch's layout of weights
options: {stag: ab, wtag: ba, dtag: ab}
problems:
  - {name: qkv, count: 12, desc: "197x768:768x2304"}
  - {name: projection, count: 12, desc: "197x768:768x768"}
  - {name: mlp_up, count: 12, desc: "197x768:768x3072"}
  - {name: mlp_down, count: 12, desc: "197x3072:3072x768"}
  - {name: head, desc: "1x768:768x1000"}
  - name: scores
    count: 12
    desc: "12x197x64:12x64x197"
    options: {stag: abc, wtag: acb, dtag: abc}
  - name: context
    count: 12
    desc: "12x197x197:12x197x64"
    options: {stag: abc, wtag: abc, dtag: abc}
