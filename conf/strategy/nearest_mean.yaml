# @package strategies.nearest_mean
_target_: cl_sweeps.strategies.nearest_mean.NearestMean
