# @package _global_
# How a head is trained on an encoder's features. A benchmark's own file can override it.
benchmark:
  epochs: 2
