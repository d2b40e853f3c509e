defaults:
  - _self_
  - override /backbone@_global_.backbone: resnet18

description: your own images, from data.path
presets: [custom]
source: {name: custom}
epochs: 20
even_batches: true # a task that ends on a handful of images ends on a noisy step
transform: {pad: 2, flip: false} # a mirror image may belong to another class
