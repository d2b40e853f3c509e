# The winners of tuning. To train them again: python -m cl_sweeps study=winners.yaml
grids:
# lr: the best of 3 trials
- method: er
  benchmark: quick
  tasks: 3
  epochs: 1
  backbone: mlp
  precision: fp32
  lr: 0.05
  seed: [42]
