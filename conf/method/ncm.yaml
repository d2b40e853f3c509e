# @package _global_
# SimpleCIL: the class mean that is nearest by cosine. It needs encoder=.
defaults:
  - /strategy/closed_form
  - _self_

method:
  readout: ncm
strategies:
  ncm:
    _target_: ncm
