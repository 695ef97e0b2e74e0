driver: deconv
description: Upsampling layers of DCGAN, U-Net, FSRCNN and HiFi-GAN
options: {dir: FWD_I}
problems:
  - {name: dcgan_up1, desc: mb1ic512ih4oc256oh8kh4sh2ph1}
  - {name: dcgan_up2, desc: mb1ic256ih8oc128oh16kh4sh2ph1}
  - {name: dcgan_up3, desc: mb1ic128ih16oc64oh32kh4sh2ph1}
  - {name: dcgan_image, desc: mb1ic64ih32oc3oh64kh4sh2ph1}
  - {name: unet_up1, desc: mb1ic1024ih16oc512oh32kh2sh2ph0}
  - {name: unet_up3, desc: mb1ic256ih64oc128oh128kh2sh2ph0}
  - {name: fsrcnn_upscale, desc: mb1ic56ih96oc1oh288kh9sh3ph3}
  - {name: hifigan_up1, desc: mb1ic512iw100oc256ow800kw16sw8pw4}
  - {name: hifigan_up3, desc: mb1ic128iw6400oc64ow12800kw4sw2pw1}
