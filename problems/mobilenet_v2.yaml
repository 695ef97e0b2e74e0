driver: conv
description: The distinct convolutions of MobileNetV2 1.0 at 224x224
options: {dir: FWD_I}
problems:
  - {name: stem, desc: mb1ic3ih224oc32oh112kh3sh2ph1}
  - {name: b1_dw, desc: g32mb1ic32ih112oc32oh112kh3ph1}
  - {name: b1_project, desc: mb1ic32ih112oc16oh112kh1ph0}
  - {name: b2_expand, desc: mb1ic16ih112oc96oh112kh1ph0}
  - {name: b2_dw, desc: g96mb1ic96ih112oc96oh56kh3sh2ph1}
  - {name: b2_project, desc: mb1ic96ih56oc24oh56kh1ph0}
  - {name: b3_expand, count: 2, desc: mb1ic24ih56oc144oh56kh1ph0}
  - {name: b3_dw, desc: g144mb1ic144ih56oc144oh56kh3ph1}
  - {name: b3_project, desc: mb1ic144ih56oc24oh56kh1ph0}
  - {name: b4_dw, desc: g144mb1ic144ih56oc144oh28kh3sh2ph1}
  - {name: b4_project, desc: mb1ic144ih28oc32oh28kh1ph0}
  - {name: b5_expand, count: 3, desc: mb1ic32ih28oc192oh28kh1ph0}
  - {name: b5_dw, count: 2, desc: g192mb1ic192ih28oc192oh28kh3ph1}
  - {name: b5_project, count: 2, desc: mb1ic192ih28oc32oh28kh1ph0}
  - {name: b7_dw, desc: g192mb1ic192ih28oc192oh14kh3sh2ph1}
  - {name: b7_project, desc: mb1ic192ih14oc64oh14kh1ph0}
  - {name: b8_expand, count: 4, desc: mb1ic64ih14oc384oh14kh1ph0}
  - {name: b8_dw, count: 4, desc: g384mb1ic384ih14oc384oh14kh3ph1}
  - {name: b8_project, count: 3, desc: mb1ic384ih14oc64oh14kh1ph0}
  - {name: b11_project, desc: mb1ic384ih14oc96oh14kh1ph0}
  - {name: b12_expand, count: 3, desc: mb1ic96ih14oc576oh14kh1ph0}
  - {name: b12_dw, count: 2, desc: g576mb1ic576ih14oc576oh14kh3ph1}
  - {name: b12_project, count: 2, desc: mb1ic576ih14oc96oh14kh1ph0}
  - {name: b14_dw, desc: g576mb1ic576ih14oc576oh7kh3sh2ph1}
  - {name: b14_project, desc: mb1ic576ih7oc160oh7kh1ph0}
  - {name: b15_expand, count: 3, desc: mb1ic160ih7oc960oh7kh1ph0}
  - {name: b15_dw, count: 3, desc: g960mb1ic960ih7oc960oh7kh3ph1}
  - {name: b15_project, count: 2, desc: mb1ic960ih7oc160oh7kh1ph0}
  - {name: b17_project, desc: mb1ic960ih7oc320oh7kh1ph0}
  - {name: head, desc: mb1ic320ih7oc1280oh7kh1ph0}
