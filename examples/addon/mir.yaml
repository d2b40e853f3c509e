# @package _global_
addon:
  refuses:
    no_draws: it makes no draw from the memory to replace
strategies:
  mir:
    _target_: mir.MaximallyInterfered
    candidates: 50
