# @package _global_
# FeCAM: a Mahalanobis distance with a covariance for each class. It needs encoder=.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: fecam
  search:
    strategies.fecam.shrinkage: tag(log, interval(0.01, 100))
strategies:
  fecam:
    _target_: fecam
    shrinkage: 1
