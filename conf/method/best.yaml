# @package _global_
# The recipe for the best model: one for images, and one for an encoder's features.
defaults:
  - /recipe: best_${inputs}
