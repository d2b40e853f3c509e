defaults:
  - permuted_mnist
  - _self_

description: Rotated MNIST as in the DER paper, in one pass
presets: [rotated_mnist, mnist_domains]
domains: {kind: rotated}
