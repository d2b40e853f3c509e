# @package _global_
# One network trained on all tasks at once: the upper bound.
method:
  lr: {default: null, mnist: 0.03, cifar10: 0.1, cifar100: 0.03, gcil: 0.1}
  joint: true
  traits: [single_task]
  search:
    lr: tag(log, relative, interval(0.1, 10))
