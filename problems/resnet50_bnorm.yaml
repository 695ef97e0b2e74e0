driver: bnorm
description: The distinct batch normalizations of ResNet-50 v1.5 at minibatch 8
options: {flags: CH}
problems:
  - {name: stem, desc: mb8ic64ih112}
  - {name: s1b1_reduce, count: 6, desc: mb8ic64ih56}
  - {name: s1b1_expand, count: 4, desc: mb8ic256ih56}
  - {name: s2b1_reduce, desc: mb8ic128ih56}
  - {name: s2b1_3x3, count: 7, desc: mb8ic128ih28}
  - {name: s2b1_expand, count: 5, desc: mb8ic512ih28}
  - {name: s3b1_reduce, desc: mb8ic256ih28}
  - {name: s3b1_3x3, count: 11, desc: mb8ic256ih14}
  - {name: s3b1_expand, count: 7, desc: mb8ic1024ih14}
  - {name: s4b1_reduce, desc: mb8ic512ih14}
  - {name: s4b1_3x3, count: 5, desc: mb8ic512ih7}
  - {name: s4b1_expand, count: 4, desc: mb8ic2048ih7}
