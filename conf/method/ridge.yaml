# @package _global_
# Ridge regression from the features onto one-hot labels. It needs encoder=.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: ridge
strategies:
  ridge:
    _target_: ridge
