# @package _global_
# iCaRL: herded exemplars join the training set, and their class means predict. With buffer=0 it is LwF.MC.
defaults:
  - /strategy/train_on_memory
  - /strategy/nearest_mean
  - _self_

method:
  lambda: 1
  memory: herding
  lr: {default: 0.1, features: 1, quick: 0.3, cifar10_icf: null, cifar100: 0.3}
  optimizer:
    weight_decay: {default: null, cifar10: 1.0e-5, cifar100: 1.0e-5}
  readout: {default: {0: linear, 1: nearest_mean}} # by buffer
  traits: [no_draws]
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
strategies:
  distill:
    _target_: sigmoid_distillation
    weight: ${method.lambda}
