# @package _global_
# GEM: a gradient may not point against that of any earlier task's stored images.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: per_task
  lr: {default: null, mnist: {200: 0.01, 500: 0.03}, permuted_mnist: 0.1, rotated_mnist: 0.01, cifar10: 0.03}
  traits: [no_draws]
  search:
    lr: tag(log, relative, interval(0.1, 10))
    strategies.gem.margin: interval(0, 1)
strategies:
  gem:
    _target_: gem
    margin: {default: 0.5, mnist: {200: 1, 500: 0.5}}
