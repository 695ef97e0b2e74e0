driver: matmul
description: The linear layers of a decoder the size of Llama 3.2 1B, writing 1, 4 or 16 tokens
options: {stag: ab, wtag: any, dtag: ab}
problems:
  - {name: m1_q_o, count: 32, desc: "1x2048:2048x2048"}
  - {name: m1_k_v, count: 32, desc: "1x2048:2048x512"}
  - {name: m1_gate_up, count: 32, desc: "1x2048:2048x8192"}
  - {name: m1_down, count: 16, desc: "1x8192:8192x2048"}
  - {name: m4_q_o, count: 32, desc: "4x2048:2048x2048"}
  - {name: m4_k_v, count: 32, desc: "4x2048:2048x512"}
  - {name: m4_gate_up, count: 32, desc: "4x2048:2048x8192"}
  - {name: m4_down, count: 16, desc: "4x8192:8192x2048"}
  - {name: m16_q_o, count: 32, desc: "16x2048:2048x2048"}
  - {name: m16_k_v, count: 32, desc: "16x2048:2048x512"}
  - {name: m16_gate_up, count: 32, desc: "16x2048:2048x8192"}
  - {name: m16_down, count: 16, desc: "16x8192:8192x2048"}
