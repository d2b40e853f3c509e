description: a small sample of Fashion-MNIST, for trying things out. For the papers' own, use benchmark=cifar10_icf (ICF) or benchmark=cifar10 (IDER)
presets: [quick]
source: {name: quick, shape: [28, 28, 1], classes: 10}
epochs: 5
lr: 0.05
drop_last: true # a task that ends on a handful of images ends on a noisy step
transform: {pad: 1}
