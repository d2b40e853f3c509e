# @package _global_
# method=best on images: the best model from a small memory. docs/findings.md shows what each part is worth.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: balanced
  lr: 0.06
  optimizer: {name: sgd}
  replay_size: 16
  lambda: 1.2
  readout: average_mean
  search:
    lr: tag(log, relative, interval(0.1, 10))
    lambda: tag(log, relative, interval(0.1, 10))
    strategies.adjust.strength: interval(0, 2)
strategies:
  replay:
    _target_: strong_replay
    strong_share: 0.5
  adjust:
    _target_: logit_adjustment
    strength: 1
  cosine:
    _target_: cosine_head
    scale: 8
  distill:
    _target_: lwf
    weight: ${method.lambda}
    temperature: 2
    seen_only: false
    warm_up: false
  average:
    _target_: weight_average
    horizon: 0.2
    scale: 10
