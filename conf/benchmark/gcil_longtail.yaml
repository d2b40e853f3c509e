defaults:
  - gcil_uniform
  - _self_

description: GCIL-CIFAR-100 with long-tailed class sizes, as in the CLS-ER code
presets: [gcil_longtail, gcil, cifar100]
gcil: {weighting: longtail}
