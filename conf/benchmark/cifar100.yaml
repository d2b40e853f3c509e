defaults:
  - _self_
  - override /backbone@_global_.backbone: resnet18

description: Split CIFAR-100 as in the IDER paper
presets: [cifar100]
source: {name: cifar100, shape: [32, 32, 3], classes: 100}
tasks: 10
buffer: 500
optimizer: {milestones: [0.7, 0.9]} # after epochs 35 and 45 of 50
transform: {mean: [0.5071, 0.4867, 0.4408], std: [0.2675, 0.2565, 0.2761]}
preprocess: ranpac
small_per_class: 100
