# @package _global_
addon:
  lambda: 1
strategies:
  anchor:
    _target_: feature_anchor.FeatureAnchor
    weight: ${addon.lambda}
