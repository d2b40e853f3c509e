# @package _global_
# Centroid distance distillation: replay of each cluster's central images, keeping their features and distances.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  lambda: 1
  memory: clustered
  lr: {default: 0.03, cifar10_icf: null}
  replay_size: {default: 256, quick: 32, small: 32, medium: 32}
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  cdd:
    _target_: cdd
    weight: ${method.lambda}
    feature_weight: 1
    scale: 24
    replay_up_to: current_task # own_task is the released loss, for task-IL
