# @package _global_
backbone:
  _target_: timm
  name: resnet18
  pretrained: false
  input_size: null # images are resized to this side; null is the model's own
  # The model brings its own normalisation, so it has to undo the benchmark's.
  given_mean: ${benchmark.transform.mean}
  given_std: ${benchmark.transform.std}
benchmark:
  source: {standardise: false}
