# @package _global_
# ICF's repulsion with no memory.
defaults:
  - /strategy/icf
  - _self_

method:
  lambda: 0.1
  traits: [icf]
strategies:
  icf:
    weight: ${method.lambda}
