# @package _global_
# method=best with an encoder.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: slda
strategies:
  slda:
    _target_: slda
    shrinkage: 0.1
