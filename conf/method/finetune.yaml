# @package _global_
# Cross-entropy on the current task alone: the lower bound.
strategies: {}
