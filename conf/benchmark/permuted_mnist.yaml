defaults:
  - mnist
  - _self_

description: Permuted MNIST as in the DER paper, in one pass
presets: [permuted_mnist, mnist_domains]
scenario: domains
domains: {kind: permuted, seed: 0}
tasks: 20
batch_size: 128
lr: 0.2
