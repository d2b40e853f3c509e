defaults:
  - _self_
  - override /backbone@_global_.backbone: resnet18

description: GCIL-CIFAR-100 with uniform class sizes, as in the CLS-ER code
presets: [gcil_uniform, gcil, cifar100]
source: {name: cifar100, shape: [32, 32, 3], classes: 100}
tasks: 20
gcil: {weighting: uniform, phase_size: 1000, max_classes: 50, seed: 1993}
epochs: 100
drop_last: true
lr: 0.1
transform: {mean: [0.4914, 0.4822, 0.4465], std: [0.2470, 0.2435, 0.2615]} # CIFAR-10's, as in that code
small_per_class: 100
