# @package _global_
# method=best with an encoder: a shared covariance, widened along each class's leading axes. It keeps no image.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: subspaces
strategies:
  subspaces:
    _target_: subspaces
    rank: 32
    weight: 0.125
    shrinkage: 0.1
