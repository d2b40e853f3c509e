# @package _global_
# ICF's repulsion, on the features of the base method's main pass.
defaults:
  - /strategy@strategies.icf: icf
  - _self_

addon:
  lambda: 0.1
  refuses:
    icf: it has ICF's term already
    closed_form: it trains no network, so its features cannot move
    single_task: it has no earlier classes to repel from
    fresh_network: it trains a new network for each task, in whose features earlier centroids mean nothing
  search:
    lambda: tag(log, relative, interval(0.01, 100))
strategies:
  icf:
    weight: ${addon.lambda}
