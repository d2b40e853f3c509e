# The frozen recipe on Fashion-MNIST. Both methods keep their CIFAR-10 values, and get a crop and a flip.
grids:
  - &fashion
    benchmark: fashion_mnist
    scale: small
    seed: range(100,103)
    batch_size: 32
    benchmark.transform.pad: 2
    benchmark.transform.flip: "true"
    method: best
  - {<<: *fashion, method: er, lr: 0.1}
