defaults:
  - mnist
  - _self_

description: Split Fashion-MNIST, with the protocol of Split MNIST
presets: [fashion_mnist, mnist]
source: {name: fashion_mnist}
