# @package _global_
# CLS-ER: experience replay, plus consistency with two moving averages of the network. The slower one predicts.
defaults:
  - /strategy/experience_replay
  - /strategy/semantic_memories
  - /strategy/nearest_mean
  - _self_

method:
  lambda: {default: 0.15, mnist: 2, gcil_longtail: 0.1}
  memory: reservoir
  lr: {default: null, mnist: {200: 0.03, 500: 0.1}, cifar10: 0.1, cifar100: 0.1}
  epochs: {default: null, small: null, medium: null, gcil_uniform: {200: 200, 500: null}}
  replay_size: {default: null, mnist: {200: 128, 500: 32}}
  readout: stable
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  semantic:
    weight: ${method.lambda}
