# @package _global_
# The backbone reads an encoder's features. encoder= chooses this. A benchmark's own file can override it.
benchmark:
  epochs: 5
