# @package _global_
# CLS-ER+ID, wholly inferred, since its authors published no code or settings: ER+ID, plus CLS-ER's two averages.
defaults:
  - ider
  - /strategy/semantic_memories
  - _self_

method:
  readout: stable
  search:
    strategies.semantic.weight: tag(log, relative, interval(0.1, 10))
strategies:
  semantic:
    draw: consistency
