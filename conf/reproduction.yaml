# How cl_sweeps.reproduce shortens the papers' studies, and how it judges them. No measured result went into this.
store: multirun/reproduce
scales: # laid over each study's grids
  quick: [benchmark=quick, "seed=42,123,456"]
  small: [scale=small, "seed=42,123,456"]
  medium: [scale=medium, "seed=42,123,456"]
  full: []

min_seeds: 3
# A mean is reproduced if it lies within max(floor, deviations × the authors' deviation over seeds) of the published
# one. For two means of three seeds, two population deviations are two standard errors of their difference. The floor
# is there because so few seeds can agree by chance.
tolerance:
  deviations: 2
  floor: 2
  without_deviation: 3

studies: # where one departs from the above
  der_split: &der
    full_on_cpu: true
    scales: {small: &mlp [backbone=mlp, epochs=1], medium: *mlp}
  der_permuted: &der_domains
    <<: *der
    scales: {quick: [benchmark=quick_domains], small: *mlp, medium: *mlp}
  der_rotated: *der_domains
  ranpac: {tolerance: 0.5} # little but the projection is random
