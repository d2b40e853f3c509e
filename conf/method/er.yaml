# @package _global_
# Experience replay.
defaults:
  - /strategy/experience_replay
  - /strategy/nearest_mean

method:
  memory: reservoir
  lr: {default: null, features: 0.1, cifar10: 0.1, cifar100: 0.1, mnist: {200: 0.01, 500: 0.1}}
  search:
    lr: tag(log, relative, interval(0.1, 10))
