# @package _global_
# BFP, on its authors' DER++. lambda is the paper's gamma; strategies.dark.weight is alpha, strategies.replay.weight beta.
defaults:
  - /strategy/dark_experience
  - /strategy/labelled_replay
  - /strategy/feature_projection
  - /strategy/nearest_mean
  - _self_

method:
  lambda: 1
  memory: balanced
  lr: {default: null, cifar10: 0.03, cifar100: 0.03}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
    strategies.dark.weight: tag(log, relative, interval(0.1, 10))
strategies:
  dark:
    weight: {default: 0.1, cifar10: {200: 0.1, 500: 0.2}}
  replay:
    weight: 0.5
  projection:
    weight: ${method.lambda}
    logit_weight: ${..dark.weight}
