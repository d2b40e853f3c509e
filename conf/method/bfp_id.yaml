# @package _global_
# BFP+ID, built as in the IDER authors' development code. They published no weights for it: these are inferred.
defaults:
  - ider
  - /strategy/feature_projection
  - _self_

method:
  search:
    strategies.projection.weight: tag(log, relative, interval(0.1, 10))
strategies:
  idempotent_distillation:
    teacher_mode: eval
  projection:
    weight: 1
    logit_weight: 0
    joint_pass: true
