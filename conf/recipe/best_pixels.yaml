# @package _global_
# method=best on images: the best model from a small memory. docs/findings.md gives the reason for each part.
defaults:
  - /strategy/nearest_mean
  - _self_

method:
  memory: {default: herding, gcil: balanced} # herding stores a class only in its first task
  lr: 0.1
  optimizer: {name: sgd}
  replay_size: 16
  lambda: 1.2
  readout: turns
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
    scale: 12
  turns:
    _target_: turns
    turned_share: 0.75
    mixed_share: 0.5
    adjustment: 0.7
    sharpness: 1.15
    min_epochs: 10
    min_steps: 1500
  distill:
    _target_: turned_distillation
    weight: ${method.lambda}
    temperature: 2
  average:
    _target_: adopted_average
    horizon: 0.2
    scale: 18
