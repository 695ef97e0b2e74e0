driver: matmul
description: The linear layers of a decoder the size of Llama 3.2 1B, reading 256 tokens
options: {stag: ab, wtag: any, dtag: ab}
problems:
  - {name: q_o, count: 32, desc: "256x2048:2048x2048"}
  - {name: k_v, count: 32, desc: "256x2048:2048x512"}
  - {name: gate_up, count: 32, desc: "256x2048:2048x8192"}
  - {name: down, count: 16, desc: "256x8192:8192x2048"}
