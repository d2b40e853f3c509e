# @package _global_
strategies: {}
