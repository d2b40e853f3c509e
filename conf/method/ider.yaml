# @package _global_
# ER+ID: IDER's two modules on the class-balanced reservoir.
defaults:
  - /strategy/ider
  - /strategy/nearest_mean
  - _self_

method:
  lambda: {default: 0.05, features: 0.05, cifar100: 0.5}
  memory: balanced
  lr: {default: null, features: 0.1, cifar10: 0.03, cifar100: 0.03}
  epochs: {default: null, small: null, medium: null, gcil: 50}
  optimizer:
    milestones: {default: null, gcil: [0.7, 0.9]}
  traits: [ider]
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
    strategies.idempotence.replay_weight: tag(log, relative, interval(0.1, 10))
strategies:
  idempotent_distillation:
    weight: ${method.lambda}
