defaults:
  - cifar100
  - _self_

description: Split Tiny-ImageNet as in the IDER paper
presets: [tinyimagenet, cifar100]
source: {name: tinyimagenet, shape: [64, 64, 3], classes: 200}
buffer: 4000
transform: {mean: [0.4802, 0.4480, 0.3975], std: [0.2770, 0.2691, 0.2821]}
