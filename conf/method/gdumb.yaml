# @package _global_
# GDumb: a greedy balanced memory, and a fresh network trained on it alone.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: greedy
  memory_epochs: {default: 250, quick: 32, small: 32}
  batch_size: 32
  lr: 0.05
  optimizer:
    name: sgd
    momentum: {default: {200: 0.9, 500: 0}, cifar100: {500: 0.9, 2000: 0}}
    weight_decay: 0.000001
    restart: true
    milestones: []
  traits: [no_draws, fresh_network]
  search:
    lr: tag(log, relative, interval(0.1, 10))
strategies:
  gdumb:
    _target_: gdumb
    floor: 0.01
  cutmix:
    _target_: cutmix
    probability: {default: 0.5, features: 0}
    alpha: 1
