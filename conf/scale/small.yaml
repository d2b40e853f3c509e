# The benchmark's protocol, shortened for a CPU. All test images are kept.
defaults:
  - override /backbone@_global_.backbone: resnet18

resnet_width: 16
epochs: 5
keep: 0.2
keep_per_class: ${benchmark.small_per_class}
