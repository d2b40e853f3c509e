# @package _global_
# ICF's repulsion with no memory.
defaults:
  - /strategy/icf
  - _self_

method:
  lambda: 0.1
  traits: [icf]
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.01, 100))
strategies:
  icf:
    weight: ${method.lambda}
