# @package strategies.nearest_mean
_target_: nearest_mean
