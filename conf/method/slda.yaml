# @package _global_
# Streaming linear discriminant analysis: class means and one shared covariance. It needs encoder=.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: slda
  search:
    strategies.slda.shrinkage: tag(log, interval(0.00001, 0.9))
strategies:
  slda:
    _target_: slda
    shrinkage: 0.0001
