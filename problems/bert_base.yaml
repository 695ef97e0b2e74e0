# Keys and values change with every input, so their tag is given and packing them is timed.
driver: matmul
description: The matrix multiplications of BERT-base, for 128 and for 384 tokens
options: {stag: ab, wtag: any, dtag: ab}
problems:
  - {name: seq128_projection, count: 48, desc: "128x768:768x768"}
  - {name: seq128_ffn_up, count: 12, desc: "128x768:768x3072"}
  - {name: seq128_ffn_down, count: 12, desc: "128x3072:3072x768"}
  - {name: seq384_projection, count: 48, desc: "384x768:768x768"}
  - {name: seq384_ffn_up, count: 12, desc: "384x768:768x3072"}
  - {name: seq384_ffn_down, count: 12, desc: "384x3072:3072x768"}
  - name: seq128_scores
    count: 12
    desc: "12x128x64:12x64x128"
    options: {stag: abc, wtag: acb, dtag: abc}
  - name: seq384_scores
    count: 12
    desc: "12x384x64:12x64x384"
    options: {stag: abc, wtag: acb, dtag: abc}
  - name: seq128_context
    count: 12
    desc: "12x128x128:12x128x64"
    options: {stag: abc, wtag: abc, dtag: abc}
  - name: seq384_context
    count: 12
    desc: "12x384x384:12x384x64"
    options: {stag: abc, wtag: abc, dtag: abc}
