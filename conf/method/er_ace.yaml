# @package _global_
# ER-ACE: the stream's cross-entropy leaves earlier classes alone, and replay starts in task 2.
defaults:
  - /strategy/labelled_replay
  - /strategy/nearest_mean
  - _self_

method:
  memory: reservoir
  lr: {default: null, cifar10: 0.03, cifar100: 0.03}
  search:
    lr: tag(log, relative, interval(0.1, 10))
strategies:
  asymmetric:
    _target_: asymmetric_loss
  replay:
    weight: 1
    from_task: 2
