# @package _global_
# method=best with an encoder: a shared covariance, widened along each class's leading axes. It keeps no image.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: subspaces
  search:
    strategies.subspaces.rank: tag(log, int(interval(4, 64)))
    strategies.subspaces.weight: tag(log, relative, interval(0.1, 10))
    strategies.subspaces.shrinkage: tag(log, relative, interval(0.1, 10))
strategies:
  subspaces:
    _target_: subspaces
    rank: 32
    weight: 0.125
    shrinkage: 0.1
