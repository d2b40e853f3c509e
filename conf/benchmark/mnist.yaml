defaults:
  - _self_
  - override /backbone@_global_.backbone: mlp

description: Split MNIST as in Mammoth, in one pass
presets: [mnist]
source: {name: mnist, shape: [28, 28, 1], classes: 10}
epochs: 1
batch_size: 10
transform: {mean: [0], std: [1], pad: 0, flip: false}
