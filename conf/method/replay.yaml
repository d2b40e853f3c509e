# @package _global_
# The ICF paper's replay: a fixed quota per class, appended to each task's training set.
defaults:
  - /strategy/train_on_memory
  - /strategy/nearest_mean

method:
  memory: per_class
  lr: {default: null, features: 0.1}
  traits: [no_draws]
  search:
    lr: tag(log, relative, interval(0.1, 10))
