# What each part of method=best is worth, on validation data. Averaging and the nearest mean are readouts of every run.
grids:
  - &best {benchmark: cifar10, scale: small, seed: "0,1,2", validation: 0.2, method: best}
  - {<<: *best, lambda: 0}
  - {<<: *best, strategies.replay.strong_share: 0}
  - {<<: *best, strategies.adjust.strength: 0}
  - {<<: *best, strategies.cosine.scale: "null"}
  - {<<: *best, memory: reservoir}
