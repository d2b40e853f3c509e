defaults:
  - cifar10
  - _self_

description: Split CIFAR-10 as in the ICF paper
presets: [cifar10_icf]
epochs: 20
lr: 0.001
optimizer: {name: adam, restart: false}
transform: {std: [0.2023, 0.1994, 0.2010], pad: 0, flip: false}
resnet_init: torchvision
