# @package _global_
# Online EWC: weights are held near their earlier values, in proportion to their Fisher information.
method:
  lambda: {default: 10, quick: 100, mnist: 90, mnist_domains: 0.7}
  lr: {default: null, quick: 0.01, mnist: 0.03, mnist_domains: 0.1, cifar10: 0.03}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.01, 100))
strategies:
  ewc:
    _target_: ewc
    weight: ${method.lambda}
    decay: 1
    cap: true
