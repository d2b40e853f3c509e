# @package _global_
# A method of your own: experience replay on a balanced memory, plus the loss in feature_anchor.py.
defaults:
  - /strategy/experience_replay
  - /strategy/nearest_mean
  - _self_
method:
  lambda: 1
  memory: balanced
strategies:
  anchor:
    _target_: feature_anchor.FeatureAnchor
    weight: ${method.lambda}
