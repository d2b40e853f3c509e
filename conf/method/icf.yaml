# @package _global_
# The ICF paper's method: its replay, plus repulsion from earlier classes' centroids.
defaults:
  - replay
  - icf_only
  - _self_

method:
  traits: [icf, no_draws]
