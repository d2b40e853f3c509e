# What each part of method=best is worth in long training, on validation data.
grids:
  - &best {benchmark: cifar10, scale: medium, seed: "0,1,2", validation: 0.2, method: best}
  - {<<: *best, lambda: 0}
  - {<<: *best, strategies.turns.turned_share: 0}
  - {<<: *best, strategies.turns.mixed_share: 0}
  - {<<: *best, strategies.replay.strong_share: 0}
  - {<<: *best, strategies.adjust.strength: 0}
  - {<<: *best, strategies.cosine.scale: "null"}
  - {<<: *best, strategies.average.horizon: 0}
  - {<<: *best, memory: balanced}
