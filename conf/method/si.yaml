# @package _global_
# Synaptic intelligence: weights are held near their earlier values, in proportion to the loss that they removed.
method:
  lambda: {default: 0.5, quick: 2, mnist: 1, permuted_mnist: 0.5, rotated_mnist: 1}
  lr: {default: null, quick: 0.01, mnist: 0.1, mnist_domains: 0.1, cifar10: 0.03}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.01, 100))
strategies:
  si:
    _target_: si
    weight: ${method.lambda}
    damping: {default: 1, quick: 0.001, mnist: 0.9}
    clip: 1
