# @package _global_
# Supervised contrastive replay, which predicts by the nearest class mean.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: reservoir
  lr: {default: 0.1, cifar10_icf: null}
  replay_size: {default: 100, quick: 32, small: 32, medium: 32}
  readout: nearest_mean
  traits: [no_head]
  search:
    lr: tag(log, relative, interval(0.1, 10))
    strategies.scr.temperature: tag(log, relative, interval(0.3, 3))
strategies:
  scr:
    _target_: scr
    temperature: 0.1
    review: true
