# @package _global_
# Learning without forgetting: the previous network's outputs for earlier classes are distilled, on the new images.
method:
  lambda: {default: 0.5, quick: 3, mnist: 1, cifar10: 3}
  lr: {default: null, quick: 0.01, mnist: 0.03, cifar10: 0.01, cifar100: 0.03}
  optimizer: # for MNIST and CIFAR-10 it was tuned as 0.0005·Σθ² in the loss, which is twice as strong
    weight_decay: {default: null, mnist: 0.001, cifar10: 0.001, cifar100: 0.0005}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  lwf:
    _target_: lwf
    weight: ${method.lambda}
    temperature: 2
    seen_only: true
    warm_up: true
