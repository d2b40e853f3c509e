defaults:
  - _self_
  - override /backbone@_global_.backbone: resnet18

description: Split CIFAR-10 as in the IDER paper
presets: [cifar10]
source: {name: cifar10, shape: [32, 32, 3], classes: 10}
lr: 0.1
transform: {mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2615]}
small_per_class: 1000
