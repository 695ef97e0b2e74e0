driver: conv
description: The distinct convolutions of ResNet-50 v1.5 at 224x224
options: {dir: FWD_I}
problems:
  - {name: stem, desc: mb1ic3ih224oc64oh112kh7sh2ph3}
  - {name: s1b1_reduce, desc: mb1ic64ih56oc64oh56kh1ph0}
  - {name: s1b1_3x3, count: 3, desc: mb1ic64ih56oc64oh56kh3ph1}
  - {name: s1b1_expand, count: 4, desc: mb1ic64ih56oc256oh56kh1ph0}
  - {name: s1b2_reduce, count: 2, desc: mb1ic256ih56oc64oh56kh1ph0}
  - {name: s2b1_reduce, desc: mb1ic256ih56oc128oh56kh1ph0}
  - {name: s2b1_3x3, desc: mb1ic128ih56oc128oh28kh3sh2ph1}
  - {name: s2b1_expand, count: 4, desc: mb1ic128ih28oc512oh28kh1ph0}
  - {name: s2b1_shortcut, desc: mb1ic256ih56oc512oh28kh1sh2ph0}
  - {name: s2b2_reduce, count: 3, desc: mb1ic512ih28oc128oh28kh1ph0}
  - {name: s2b2_3x3, count: 3, desc: mb1ic128ih28oc128oh28kh3ph1}
  - {name: s3b1_reduce, desc: mb1ic512ih28oc256oh28kh1ph0}
  - {name: s3b1_3x3, desc: mb1ic256ih28oc256oh14kh3sh2ph1}
  - {name: s3b1_expand, count: 6, desc: mb1ic256ih14oc1024oh14kh1ph0}
  - {name: s3b1_shortcut, desc: mb1ic512ih28oc1024oh14kh1sh2ph0}
  - {name: s3b2_reduce, count: 5, desc: mb1ic1024ih14oc256oh14kh1ph0}
  - {name: s3b2_3x3, count: 5, desc: mb1ic256ih14oc256oh14kh3ph1}
  - {name: s4b1_reduce, desc: mb1ic1024ih14oc512oh14kh1ph0}
  - {name: s4b1_3x3, desc: mb1ic512ih14oc512oh7kh3sh2ph1}
  - {name: s4b1_expand, count: 3, desc: mb1ic512ih7oc2048oh7kh1ph0}
  - {name: s4b1_shortcut, desc: mb1ic1024ih14oc2048oh7kh1sh2ph0}
  - {name: s4b2_reduce, count: 2, desc: mb1ic2048ih7oc512oh7kh1ph0}
  - {name: s4b2_3x3, count: 2, desc: mb1ic512ih7oc512oh7kh3ph1}
