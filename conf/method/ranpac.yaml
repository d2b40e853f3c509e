# @package _global_
# RanPAC without its adapter: ridge regression on a wide random projection. It needs encoder=.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: ranpac
strategies:
  ranpac:
    _target_: ranpac
    size: 10000
