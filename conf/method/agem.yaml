# @package _global_
# A-GEM: a gradient may not point against that of a memory draw.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: per_task
  lr: {default: null, mnist: 0.1, permuted_mnist: 0.1, rotated_mnist: {200: 0.1, 500: 0.3}, cifar10: 0.03}
  replay_size: {default: null, mnist: 128}
  search:
    lr: tag(log, relative, interval(0.1, 10))
strategies:
  agem:
    _target_: agem
