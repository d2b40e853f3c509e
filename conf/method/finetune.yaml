# @package _global_
# Cross-entropy on the current task alone: the lower bound.
method:
  lr: {default: null, mnist: 0.03, cifar10: 0.1, cifar100: 0.03, gcil: 0.1}
  search:
    lr: tag(log, relative, interval(0.1, 10))
