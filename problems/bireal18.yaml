driver: binconv
description: The 1-bit convolutions of a binarized ResNet-18 at 224x224
problems:
  - {name: s1c1, count: 4, desc: mb1ic64ih56oc64oh56kh3ph1}
  - {name: s2c1, desc: mb1ic64ih56oc128oh28kh3sh2ph1}
  - {name: s2c2, count: 3, desc: mb1ic128ih28oc128oh28kh3ph1}
  - {name: s3c1, desc: mb1ic128ih28oc256oh14kh3sh2ph1}
  - {name: s3c2, count: 3, desc: mb1ic256ih14oc256oh14kh3ph1}
  - {name: s4c1, desc: mb1ic256ih14oc512oh7kh3sh2ph1}
  - {name: s4c2, count: 3, desc: mb1ic512ih7oc512oh7kh3ph1}
