# @package strategies.projection
_target_: cl_sweeps.strategies.feature_projection.FeatureProjection
weight: ???
logit_weight: ???
joint_pass: false
lr: 0.1
momentum: 0.9
