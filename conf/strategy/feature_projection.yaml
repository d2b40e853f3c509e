# @package strategies.projection
_target_: feature_projection
weight: ???
logit_weight: ???
joint_pass: false
lr: 0.1
momentum: 0.9
